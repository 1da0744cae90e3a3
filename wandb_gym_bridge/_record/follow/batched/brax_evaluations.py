"""Chooses the arrays that a Brax evaluation gives of each step, and follows them as a batch."""

import math
import sys
from typing import Any

import numpy as np

from ...._core import settings
from ...apis.generic import View
from ..infos import name_of
from .description import Description
from .devices import Device
from .following import Following
from .layout import Step
from .pictures import Pictures
from .poses import DRAWN, Fields, Poses, hint_at_goals

_CURE = "It is known to work with Brax 0.14. Send a rollout with wandb_gym_bridge.log_poses."
_POSE = ("qpos", "mocap_pos", "mocap_quat")
_RANDOMIZED = ("_mjx_model_v", "_sys_v")  # of Playground's wrapper, and of Brax's
_VALUE_BYTES = 4


class Evaluations(Following):
    """Of one `Evaluator`."""

    def __init__(self) -> None:
        super().__init__("Brax's evaluation", _CURE)
        self.steps: Any = None  # of the latest: arrays of steps by envs, by name
        # As JAX traces it.
        self.env: Any = None
        self.length = 0
        self.state: Any = None  # of the step, before any env is reset
        self._refusal = ""

    def arrays_of_step(self, action: Any) -> dict[str, Any]:
        """As many of them as there is room for."""
        state, self.state = self.state, None
        if state is None or state.reward.shape != action.shape[:1]:
            raise ValueError("its envs have no EpisodeWrapper outside their VmapWrapper")
        ends = {"reward": state.reward, "done": state.done, "limit": state.info["truncation"]}
        metrics = state.metrics.items()
        parts = {
            "ends": ends,
            "metrics": {
                key: each
                for key, each in metrics
                if key != "reward" and getattr(each, "shape", None) == state.reward.shape
            },
            "action": action,
            "pose": _pose_in(state),
        }
        hint_at_goals(self.name, ['info["command"]'] if "command" in state.info else [])
        jax = sys.modules["jax"]
        # A value that was traced inside another function raises here, and not in Brax's code.
        return self._within_room(jax.tree.map(jax.numpy.copy, parts))

    def add_latest(self) -> None:
        steps, self.steps = sys.modules["jax"].device_get(self.steps), None
        rewards, is_done, is_limit = (steps["ends"][key] for key in ("reward", "done", "limit"))
        pose = {name: steps["pose"][name] for name in _POSE if name in steps.get("pose", ())}
        tracker = self.tracker or self.begin(self._describe(rewards.shape[1], tuple(pose)))
        pictures = tracker.batch.pictures
        varied = pictures.varied_entries() if isinstance(pictures, Poses) else []
        names = {key: name_of(_split(key)) for key in steps.get("metrics", ())}
        is_over = np.zeros(rewards.shape[1], bool)  # Brax counts only each env's first episode
        for row, reward in enumerate(rewards):
            terminated = (is_done[row] != 0) & (is_limit[row] == 0)
            truncated = (is_limit[row] != 0) | (row == len(rewards) - 1)
            poses = [array[row].reshape(len(reward), -1) for array in pose.values()]
            step = Step(
                reward=reward,
                terminated=terminated,
                truncated=truncated,
                numbers={
                    (name,): steps["metrics"][key][row] for key, name in names.items() if name
                },
                is_idle=is_over,
                was_reset=None if row else ~is_over,
                action=steps["action"][row] if "action" in steps else None,
                pose=np.concatenate(poses + varied, 1) if poses else None,
            )
            with tracker.batch.device.unobserved():
                tracker.add(step, is_evaluation=True)
            is_over = is_over | terminated | truncated
            if is_over.all():
                break
        tracker.catch_up(with_training=True)

    def _within_room(self, parts: dict[str, Any]) -> dict[str, Any]:
        def megabytes() -> float:
            values = sum(each.size for each in sys.modules["jax"].tree.leaves(parts))
            return float(values * self.length * _VALUE_BYTES / 1e6)

        needed = math.ceil(megabytes())
        for part in ("action", "pose", "metrics"):
            if megabytes() > settings.value("record_batch_megabytes"):
                del parts[part]
        if "pose" not in parts:
            lacks = "videos" if "metrics" in parts else "videos or terms"
            self._refusal = (
                f"{self.name} has no {lacks}, as an evaluation's steps take {needed} MB. "
                "Raise record_batch_megabytes to that, or lower num_eval_envs."
            )
            settings.hint(self._refusal)
        return parts

    def _describe(self, envs: int, pose: tuple[str, ...]) -> Description:
        env, device = self.env, Device()
        simulator = env.unwrapped
        pictures = Pictures(self._refusal or f"{self.name} has no videos, as it has no poses.")
        if pose:
            model = simulator.sys.mj_model if hasattr(simulator, "sys") else simulator.mj_model
            fields = _own_fields(env)
            rate = 1 / (float(simulator.dt) * env.action_repeat)
            pictures = Poses(model, pose, rate, device, lambda: fields, View(), {})
        return Description(self.name, envs, device, self.length, pictures)


def _pose_in(state: Any) -> dict[str, Any]:
    data = state.data if hasattr(state, "data") else state.pipeline_state
    if hasattr(data, "qpos"):
        return {name: getattr(data, name) for name in _POSE if getattr(data, name).size}
    return {"qpos": data.q} if hasattr(data, "q") else {}


def _own_fields(env: Any) -> Fields:
    """Of the model that a wrapper has randomized, the arrays that have an axis for the envs."""
    while env is not None:
        for model in filter(None, map(vars(env).get, _RANDOMIZED)):
            names = [name for name, axis in vars(env._in_axes).items() if type(axis) is int]
            return {
                name: np.asarray(getattr(model, name)) for name in filter(DRAWN.fullmatch, names)
            }
        env = vars(env).get("env")
    return {}


def _split(key: str) -> tuple[str, str]:
    """Playground's "reward/alive" is the term "alive"."""
    group, _, name = key.rpartition("/")
    return group, name
