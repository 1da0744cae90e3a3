"""Films one deterministic episode, leaving the training as it was."""

from __future__ import annotations

import contextlib
import copy
import random
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from .. import _publish, _settings
from .._clip import Clip
from .._media.film import Film

Env = gym.Env[Any, Any] | VecEnv


class Evaluation:
    def __init__(self, env: Env, every: int, max_steps: int) -> None:
        if getattr(env, "render_mode", None) != "rgb_array":
            raise ValueError(
                f"eval_env cannot render images (render_mode={getattr(env, 'render_mode', None)!r})"
                '. Make it with gym.make(..., render_mode="rgb_array").'
            )
        if getattr(env, "num_envs", 1) != 1:
            raise ValueError("eval_env must hold one env. Make it with n_envs=1.")
        self._env, self._every, self._max_steps = env, every, max_steps
        self._next = every

    def start(self, model: BaseAlgorithm) -> None:
        assert model.env is not None
        if not _bases(self._env).isdisjoint(_bases(model.env)):
            raise ValueError("eval_env is the training env, which it would reset. Make another.")
        self._schedule_after(model.num_timesteps)

    def is_due(self, timesteps: int) -> bool:
        if timesteps < self._next:
            return False
        self._schedule_after(timesteps)
        return True

    def _schedule_after(self, timesteps: int) -> None:
        self._next = (timesteps // self._every + 1) * self._every

    def film(self, model: BaseAlgorithm, target: _publish.Target) -> None:
        name = f"eval-{model.num_timesteps}.mp4"
        with contextlib.ExitStack() as stack:
            stack.enter_context(_training_untouched(model))
            normalize = stack.enter_context(self._normalization(model))
            observation = self._reset()
            fps: Any = self._env.unwrapped.metadata.get("render_fps") or 30
            height = _settings.current().max_height
            film = stack.enter_context(Film(target.outbox.scratch(), name, fps, height))
            film.add(self._env.render())
            state, total, done = None, 0.0, False
            for step in range(self._max_steps):
                first = np.array([step == 0])
                action, state = model.predict(normalize(observation), state, first, True)
                observation, reward, done = self._step(action)
                total += reward
                if not (done and isinstance(self._env, VecEnv)):  # which has reset by now
                    film.add(self._env.render())
                if done:
                    break
            clip = Clip(
                name,
                prefix="eval",
                episode_return=total,
                cut_short=not done,
                evaluation=True,
                global_step=model.num_timesteps,
                source="elsewhere",
            )
            _publish.publish(clip, file=film.finish(), asked=True)

    def _reset(self) -> Any:
        return self._env.reset() if isinstance(self._env, VecEnv) else self._env.reset()[0]

    def _step(self, action: Any) -> tuple[Any, float, bool]:
        if isinstance(self._env, VecEnv):
            observation, rewards, dones, _ = self._env.step(action)
            if own := unwrap_vec_normalize(self._env):
                rewards = own.get_original_reward()
            return observation, float(rewards[0]), bool(dones[0])
        observation, reward, terminated, truncated, _ = self._env.step(action)
        return observation, float(reward), terminated or truncated

    @contextlib.contextmanager
    def _normalization(self, model: BaseAlgorithm) -> Iterator[Callable[[Any], Any]]:
        """What to apply to observations, so that they are scaled as in training."""
        source = model.get_vec_normalize_env()
        own = unwrap_vec_normalize(self._env) if isinstance(self._env, VecEnv) else None
        if own is None:
            yield source.normalize_obs if source else lambda observation: observation
            return
        if source and source.norm_obs:
            own.obs_rms = copy.deepcopy(source.obs_rms)
        was_training, own.training = own.training, False
        try:
            yield lambda observation: observation
        finally:
            own.training = was_training


def _bases(env: Env) -> set[int]:
    """The identities of what lies under an env's wrappers."""
    return {id(each.unwrapped) for each in [env, *getattr(env.unwrapped, "envs", ())]}


@contextlib.contextmanager
def _training_untouched(model: BaseAlgorithm) -> Iterator[None]:
    """An env may draw from the global generators, and `predict` switches the policy's mode."""
    python_state, numpy_state, mode = (
        random.getstate(),
        np.random.get_state(),
        model.policy.training,
    )
    devices = [model.device] if model.device.type == "cuda" else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        model.policy.set_training_mode(mode)
