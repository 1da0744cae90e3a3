"""Records the episode that `evaluate_policy` would play, leaving the training as it was."""

import contextlib
import copy
import dataclasses
import itertools
import random
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.wrappers import AtariPreprocessing, TimeLimit
from stable_baselines3.common.atari_wrappers import AtariWrapper, EpisodicLifeEnv
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecMonitor,
    is_vecenv_wrapped,
    unwrap_vec_normalize,
)

from .._core import following, settings
from .._core.clip import Clip
from .._media.writer import VideoWriter
from .._transport import publishing, routing

Env = gym.Env[Any, Any] | VecEnv
ENDLESS_STEPS = 1_000  # for an env that shows no time limit


class _LastFrame(gym.Wrapper[Any, Any, Any, Any]):
    """Sees an episode's end, which a VecEnv resets at once."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.frame: Any = None

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        _, _, terminated, truncated, _ = result
        self.frame = self.env.render() if terminated or truncated else None
        return result


class Evaluation:
    def __init__(self, env: Env, every: int, max_steps: int | None) -> None:
        if getattr(env, "render_mode", None) != "rgb_array":
            raise ValueError(
                f"eval_env cannot render images (render_mode={getattr(env, 'render_mode', None)!r})"
                '. Make it with gym.make(..., render_mode="rgb_array").'
            )
        if getattr(env, "num_envs", 1) != 1:
            raise ValueError("eval_env must hold one env. Make it with n_envs=1.")
        self._given = env
        self._every = every
        self._max_steps = max_steps
        self._next = every
        self._masked = False
        self._last: _LastFrame | None = None
        if isinstance(env, VecEnv):
            self._env = env
        else:
            vectorized = DummyVecEnv([lambda: env])
            self._last = _LastFrame(vectorized.envs[0])  # only now, as SB3 converts an env of gym
            vectorized.envs[0] = self._last
            self._env = vectorized

    def start(self, model: BaseAlgorithm, masked: bool) -> None:
        assert model.env is not None
        if not _bases(self._env).isdisjoint(_bases(model.env)):
            raise ValueError("eval_env is the training env, which it would reset. Make another.")
        self._masked = masked
        self._schedule_after(model.num_timesteps)

    def is_due(self, timesteps: int) -> bool:
        if timesteps < self._next:
            return False
        self._schedule_after(timesteps)
        return True

    def _schedule_after(self, timesteps: int) -> None:
        self._next = (timesteps // self._every + 1) * self._every

    def record(self, model: BaseAlgorithm, target: routing.Target) -> None:
        name = f"eval-{model.num_timesteps}.mp4"
        fps: Any = self._env.unwrapped.metadata.get("render_fps") or 30
        with (
            _training_untouched(model),
            _not_followed(self._env),
            self._normalization(model) as normalize,
            VideoWriter(target.outbox.make(), name, fps, settings.current().max_height) as video,
        ):
            score, is_whole = self._play(model, normalize, video)
            clip = Clip(
                name,
                prefix="eval",
                episode_return=score,
                cut_short=not is_whole,
                evaluation=True,
                global_step=model.num_timesteps,
                source="elsewhere",
            )
            publishing.publish(clip, file=video.finish(), asked=True)

    def _play(
        self, model: BaseAlgorithm, normalize: Callable[[Any], Any], video: VideoWriter
    ) -> tuple[float | None, bool]:
        """The episode's return, and whether it ended."""
        env = self._env
        own = unwrap_vec_normalize(env)
        # A monitor knows the true score, and that a lost life does not end an Atari game.
        is_monitored = is_vecenv_wrapped(env, VecMonitor) or self._has(Monitor)
        is_limited = self._has(TimeLimit, AtariWrapper, AtariPreprocessing, EpisodicLifeEnv)
        limit = self._max_steps or (None if is_limited else ENDLESS_STEPS)
        observation = env.reset()
        state = None
        total = 0.0
        dones = np.ones(1, bool)
        video.add(self._given.render())
        for _ in itertools.islice(itertools.count(), limit):
            masks = {}
            if self._masked:
                masks["action_masks"] = np.stack(env.env_method("action_masks"))
            action, state = model.predict(normalize(observation), state, dones, True, **masks)
            observation, rewards, dones, infos = env.step(action)
            if own:
                rewards = own.get_original_reward()
            total += float(rewards[0])
            if dones[0] and (not is_monitored or "episode" in infos[0]):
                if self._last:
                    video.add(self._last.frame)
                score = float(infos[0]["episode"]["r"]) if is_monitored else total
                return score, True
            video.add(self._given.render())
        return self._abandon(total), False

    def _abandon(self, total: float) -> float | None:
        """Have the next reset start a new game. Returns the score so far, if it can be known."""
        for env in getattr(self._env.unwrapped, "envs", ()):
            lives = unwrap_wrapper(env, EpisodicLifeEnv)
            if lives:
                lives.was_real_done = True  # type: ignore[attr-defined]
            monitor = unwrap_wrapper(env, Monitor)
            if monitor:
                return float(sum(monitor.rewards))  # type: ignore[attr-defined]
        return None if self._has(Monitor) else total

    def _has(self, *wrappers: Any) -> bool:
        return any(self._env.env_is_wrapped(wrapper)[0] for wrapper in wrappers)

    @contextlib.contextmanager
    def _normalization(self, model: BaseAlgorithm) -> Iterator[Callable[[Any], Any]]:
        """What to apply to observations, so that they are scaled as in training."""
        source = model.get_vec_normalize_env()
        own = unwrap_vec_normalize(self._env)
        if own is None:
            yield source.normalize_obs if source else lambda observation: observation
            return
        if source and source.norm_obs:
            own.obs_rms = copy.deepcopy(source.obs_rms)
        was_training = own.training
        own.training = False
        try:
            yield lambda observation: observation
        finally:
            own.training = was_training


def _bases(env: VecEnv) -> set[int]:
    """The identities of what lies under an env's wrappers."""
    return {id(each.unwrapped) for each in [env, *getattr(env.unwrapped, "envs", ())]}


@dataclasses.dataclass
class _PauseWhenUnpickled:
    is_paused: bool

    def __reduce__(self) -> tuple[Callable[[bool], None], tuple[bool]]:
        return following.pause, (self.is_paused,)


@contextlib.contextmanager
def _not_followed(env: VecEnv) -> Iterator[None]:
    """Or `record` would make a second video of the episode."""
    _pause_worker(env, True)
    following.pause(True)
    try:
        yield
    finally:
        following.pause(False)
    _pause_worker(env, False)  # not after an error, which may have left the worker in mid-step


def _pause_worker(env: VecEnv, is_paused: bool) -> None:
    if isinstance(env.unwrapped, SubprocVecEnv):  # it has no command that calls a function
        env.set_attr("_wandb_gym_bridge", _PauseWhenUnpickled(is_paused))


@contextlib.contextmanager
def _training_untouched(model: BaseAlgorithm) -> Iterator[None]:
    """An env may draw from the global generators, and `predict` switches the policy's mode."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    mode = model.policy.training
    devices = [model.device] if model.device.type == "cuda" else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        model.policy.set_training_mode(mode)
