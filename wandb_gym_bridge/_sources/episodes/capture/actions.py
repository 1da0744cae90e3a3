"""The simulators that are safe to make twice, and how each begins an episode again."""

from __future__ import annotations

import contextlib
import copy
import fnmatch
import functools
import sys
from typing import Any

import cloudpickle
import numpy as np
from gymnasium.envs.registration import load_env_creator

from ..trace import Recipe

_DEFAULT_RATE = 30.0


class Family:
    """Simulators whose episode follows from `reset`'s arguments, `np_random` and the actions."""

    def __init__(self, *modules: str) -> None:
        self.modules = modules

    def before_reset(self, env: Any, seed: Any = None, options: Any = None, **more: Any) -> Any:
        if seed is not None:
            more["seed"] = seed
        if options is not None:
            more["options"] = copy.deepcopy(options)
        return more, env.np_random.bit_generator.state if seed is None else None

    def after_reset(self, env: Any, start: Any) -> Any:
        return start

    def restart(self, env: Any, start: Any) -> Any:
        """Returns the first observation."""
        arguments, state = start
        if state is not None:
            bits = getattr(np.random, state["bit_generator"])()
            bits.state = state
            env.np_random = np.random.Generator(bits)
        return env.reset(**arguments)[0]

    def make(self, maker: Any) -> Any:
        return maker(render_mode="rgb_array").unwrapped

    def steps_per_second(self, env: Any) -> float:
        return float(env.metadata.get("render_fps") or _DEFAULT_RATE)


class _Atari(Family):
    """The emulator has a generator of its own, and a reset does not clear all of its memory."""

    def after_reset(self, env: Any, start: Any) -> Any:
        return start, env.ale.cloneState(include_rng=True)

    def restart(self, env: Any, start: Any) -> Any:
        observation = super().restart(env, start[0])
        env.ale.restoreState(start[1])
        return observation

    def steps_per_second(self, env: Any) -> float:
        return 60 / float(np.mean(env._frameskip))  # `render_fps` is 30 at any frame skip


class _MuJoCo(Family):
    def make(self, maker: Any) -> Any:
        env = super().make(maker)
        # Without a GPU, these are nine tenths of a frame's cost.
        env.model.vis.quality.offsamples = 0
        env.model.light_castshadow[:] = 0
        env.model.mat_reflectance[:] = 0
        # From gymnasium 1.4 the default camera stands still, and a good agent leaves its view.
        if not any("camera" in name for name in maker.keywords):
            with contextlib.suppress(KeyError):
                env.mujoco_renderer.camera_id = env.model.camera("track").id
        return env


class _FrozenLake(Family):
    """Its map can be drawn at random when it is made."""

    def after_reset(self, env: Any, start: Any) -> Any:
        return start, {name: vars(env)[name] for name in ("desc", "P", "initial_state_distrib")}

    def restart(self, env: Any, start: Any) -> Any:
        vars(env).update(start[1])
        return super().restart(env, start[0])


class _Cart(Family):
    """One cart of a batch, which begins from its state, as the carts share one generator."""

    def restart(self, env: Any, start: Any) -> Any:
        env.reset()
        env.state = start
        return start.astype(np.float32)


OTHER = "named in record_envs"
FAMILIES = {  # the first that fits
    "classic control": Family("gymnasium.envs.classic_control."),
    "FrozenLake": _FrozenLake("gymnasium.envs.toy_text.frozen_lake."),
    "toy text": Family("gymnasium.envs.toy_text."),
    # Not BipedalWalker, whose physics depends on its earlier episodes.
    "Box2D": Family("gymnasium.envs.box2d.lunar_lander.", "gymnasium.envs.box2d.car_racing."),
    "MuJoCo": _MuJoCo("gymnasium.envs.mujoco."),
    "Atari": _Atari("ale_py.env."),
    "MiniGrid": Family("minigrid.envs."),
    "cart": _Cart(),
    OTHER: Family(),
}


def recipe_for(env: Any, named: str = "") -> Recipe | None:
    """None unless the simulator is known, or its id fits one of the patterns in `named`."""
    return recipe_for_spec(env.unwrapped.spec, named)


def recipe_for_spec(spec: Any, named: str) -> Recipe | None:
    creator = spec.entry_point
    if isinstance(creator, str):
        creator = load_env_creator(creator)
    # By what would run a second time, as anyone can register an id or write a subclass.
    module = f"{getattr(creator, '__module__', '')}."
    family = next((name for name, it in FAMILIES.items() if module.startswith(it.modules)), OTHER)
    patterns = (pattern.strip() for pattern in named.split(","))
    if family == OTHER and not any(fnmatch.fnmatchcase(spec.id, each) for each in patterns):
        return None
    maker = _pickled(functools.partial(creator, **spec.kwargs))
    needs_opengl = family == "MuJoCo" or (family == OTHER and "mujoco" in sys.modules)
    return Recipe(spec.id, family, maker, needs_opengl)


def recipe_for_cart(batch: Any) -> Recipe:
    """For one cart of a `CartPoleVectorEnv`."""
    kwargs = {"sutton_barto_reward": True} if vars(batch).get("_sutton_barto_reward") else {}
    maker = functools.partial(sys.modules[batch.__module__].CartPoleEnv, **kwargs)
    return Recipe("CartPole", "cart", _pickled(maker), needs_opengl=False)


def _pickled(maker: Any) -> bytes:
    script = sys.modules.get("__mp_main__")
    if script is None or script.__name__ != "__mp_main__":
        return bytes(cloudpickle.dumps(maker))
    # A spawned worker has the script under this name, which the helper cannot import.
    cloudpickle.register_pickle_by_value(script)
    try:
        return bytes(cloudpickle.dumps(maker))
    finally:
        cloudpickle.unregister_pickle_by_value(script)
