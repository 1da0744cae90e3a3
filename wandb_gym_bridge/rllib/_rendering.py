"""Gets a sub-env's picture, wherever that lives, without ending its process or costing samples."""

import contextlib
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from .._core import patching, process_state
from .._media.frames import as_array
from .._record import apis
from .._record.filming.renderer import NoPicture, Renderer

CALL_IN_SUB_ENV = "_call_for_wandb_gym_bridge"  # a method, which is given a function of the env
# Their `render` passes an argument that PettingZoo no longer takes.
_INNER = {PettingZooEnv.render: "env", ParallelPettingZooEnv.render: "par_env"}
_MOST = 0.25  # of the timeout
_LEAST = 0.02  # so that the pace of sampling is not judged by its first few steps


_renderers = process_state.part(weakref.WeakKeyDictionary[Any, Renderer])  # by env


def prepare() -> None:
    """Before a runner forks its async sub-envs, as any error in one ends its process."""
    if patching.active:
        patching.replace(gym.Env, CALL_IN_SUB_ENV, _call_with)


class SubEnvs:
    """Those of one vector env."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self._all: Any = None  # this step's pictures, from an env that can only render them all

    def are_safe(self) -> bool:
        is_async = isinstance(self.env, gym.vector.AsyncVectorEnv)
        return not is_async or all(self.env.call("has_wrapper_attr", CALL_IN_SUB_ENV))

    def fps(self, index: int) -> float:
        env = drawing_env(self.env.envs[index]) if hasattr(self.env, "envs") else self.env
        return float((getattr(env, "metadata", None) or {}).get("render_fps") or 30)

    def next_step(self) -> None:
        self._all = None

    def picture(self, index: int) -> Any:
        """Raises `NoPicture`."""
        if hasattr(self.env, "envs"):
            return _picture_of(self.env.envs[index])
        if self._all is None and isinstance(self.env, gym.vector.AsyncVectorEnv):
            self._all = self.env.call(CALL_IN_SUB_ENV, _picture_or_failure)
        elif self._all is None:
            self._all = self.env.render()
        if self._all is None:
            raise NoPicture("gave no images")
        if isinstance(self._all[index], NoPicture):
            raise self._all[index]
        return self._all[index]


class RenderBudget:
    """How long a runner may render in one `sample()`, whose steps RLlib drops if it is late."""

    def __init__(self, runner: Any) -> None:
        config = runner.config
        self.setting = "evaluation_sample_timeout_s" if config.in_evaluation else "sample_timeout_s"
        self.timeout = getattr(config, self.setting) if runner.worker_index else None
        self._expected_steps = 0  # unknown, when it samples whole episodes
        if self.timeout and config.batch_mode == "truncate_episodes":
            length = config.get_rollout_fragment_length(runner.worker_index)
            self._expected_steps = length * config.num_envs_per_env_runner
        self._began: float | None = None
        self._steps = 0
        self._spent = 0.0
        self._latest = 0.0

    def renew(self) -> None:
        self._began = None
        self._steps = 0
        self._spent = 0.0
        self._latest = 0.0

    def count_step(self) -> None:
        self._steps += 1
        self._began = self._began or time.monotonic() - self._spent

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._latest = time.monotonic() - start
            self._spent += self._latest

    def is_used_up(self) -> bool:
        """Whether another frame would take over half of the time that sampling leaves."""
        if not (self.timeout and self._spent):
            return False
        sampling = 0.0
        if self._began:
            so_far = time.monotonic() - self._began - self._spent
            sampling = so_far * max(1, self._expected_steps / self._steps)
        share = min(_MOST, max(_LEAST, (1 - sampling / self.timeout) / 2))
        return bool(self._spent + self._latest > share * self.timeout)


def drawing_env(env: Any) -> Any:
    """PettingZoo's own env, if it is inside one of RLlib's wrappers."""
    name = _INNER.get(type(env.unwrapped).render)
    return getattr(env.unwrapped, name) if name else env


def _picture_of(sub_env: Any) -> Any:
    wrapper = drawing_env(sub_env)
    env = wrapper.unwrapped
    if env not in _renderers():
        _renderers()[env] = Renderer.for_training(apis.api_for(type(env)), env)
    return _renderers()[env].picture(env, wrapper)


def _picture_or_failure(sub_env: Any) -> Any:
    """In an async sub-env's process."""
    try:
        return as_array(_picture_of(sub_env))
    except NoPicture as failure:
        return failure
    except Exception as error:
        return NoPicture(f"could not be called ({type(error).__name__}: {error})")


def _call_with(env: Any, function: Callable[[Any], Any]) -> Any:
    return function(env)
