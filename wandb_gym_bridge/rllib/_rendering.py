"""Gets a sub-env's picture, wherever that lives, without ending its process or costing samples."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from .._core import patching
from .._media.frames import as_array

CALL_IN_SUB_ENV = "_call_for_wandb_gym_bridge"  # a method, which is given a function of the env
# Their `render` passes an argument that PettingZoo no longer takes.
_INNER = {PettingZooEnv.render: "env", ParallelPettingZooEnv.render: "par_env"}
_MOST = 0.25  # of the timeout
_LEAST = 0.02  # so that the pace of sampling is not judged by its first few steps


class RenderError(Exception):
    """What the env raised, perhaps in another process."""


def prepare() -> None:
    """Before a runner forks its async sub-envs, as any error in one ends its process."""
    if patching.active:
        patching.replace(gym.Env, CALL_IN_SUB_ENV, _call_with)


class Renderer:
    def __init__(self, env: Any) -> None:
        self.env = env
        self._was_tried = False
        self._has_worked = False
        self._all: Any = None  # this step's pictures, from an env that can only render them all

    @property
    def is_hopeless(self) -> bool:
        """Its first render raised. MuJoCo's second would then abort the process."""
        return self._was_tried and not self._has_worked

    def is_safe(self) -> bool:
        is_async = isinstance(self.env, gym.vector.AsyncVectorEnv)
        return not is_async or all(self.env.call("has_wrapper_attr", CALL_IN_SUB_ENV))

    def fps(self, index: int) -> float:
        env = drawing_env(self.env.envs[index]) if hasattr(self.env, "envs") else self.env
        return float((getattr(env, "metadata", None) or {}).get("render_fps") or 30)

    def next_step(self) -> None:
        self._all = None

    def picture(self, index: int) -> Any:
        """None if the env gives no image."""
        self._was_tried = True
        image = self._render(index)
        self._has_worked = True
        return image

    def _render(self, index: int) -> Any:
        if hasattr(self.env, "envs"):
            return _image(drawing_env(self.env.envs[index]).render())
        if self._all is None:
            if isinstance(self.env, gym.vector.AsyncVectorEnv):
                self._all = self.env.call(CALL_IN_SUB_ENV, _safe_render)
            else:
                self._all = self.env.render()
        image = None if self._all is None else self._all[index]
        if isinstance(image, RenderError):
            raise image
        return _image(image)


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


def _image(rendered: Any) -> Any:
    if isinstance(rendered, list):  # rgb_array_list
        rendered = rendered[-1] if rendered else None
    image = as_array(rendered)
    return image if image.dtype.kind in "biuf" else None


def _call_with(env: Any, function: Callable[[Any], Any]) -> Any:
    return function(env)


def _safe_render(env: Any) -> Any:
    try:
        return _image(env.render())
    except Exception as error:
        return RenderError(f"{type(error).__name__}: {error}")
