"""Keeps how an episode began, and its actions. A second env replays them, and is checked."""

from __future__ import annotations

import copy
import functools
import inspect
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.envs.registration import load_env_creator

from ..observations import as_float, checksum
from ..trace import Differed, Draw, Trace
from .base import Capture, setup_of, steps_per_second

_NUMBERS = frozenset({int, bool, type(None), np.int64, np.int32, np.uint8})  # immutable
_ARRAY_BYTES = 128  # an array without its data


def before_reset(env: Any, seed: Any = None, options: Any = None, **more: Any) -> Any:
    """All that the coming episode follows from, but for its actions."""
    if seed is not None:
        more["seed"] = seed
    if options is not None:
        more["options"] = copy.deepcopy(options)
    bits = getattr(env.np_random, "bit_generator", None) if seed is None else None
    return more, bits and bits.state


def copy_of(action: Any) -> Any:
    """The script or the env may write into the original."""
    if type(action) in _NUMBERS:
        return action
    return action.copy() if type(action) is np.ndarray else copy.deepcopy(action)


class Family:
    """Simulators whose episode follows from `reset`'s arguments, `np_random` and the actions."""

    def __init__(self, *modules: str, screens: bool = False) -> None:
        self.modules = modules
        self.screens = screens  # its observations may be too large to read whole at each step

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

    def after_step(self, env: Any, action: Any) -> Any:
        """What `step` needs."""
        return action

    def step(self, env: Any, kept: Any) -> Any:
        return env.step(kept)

    def steps_per_second(self, env: Any) -> float:
        return steps_per_second(env)

    def checksum(self, observation: Any) -> int:
        return checksum(observation, self.screens)


class _Atari(Family):
    """The emulator has a generator of its own, and a reset does not clear all of its memory."""

    def after_reset(self, env: Any, start: Any) -> Any:
        return start, env.ale.cloneState(include_rng=True)

    def restart(self, env: Any, start: Any) -> Any:
        observation = super().restart(env, start[0])
        env.ale.restoreState(start[1])
        return observation

    def after_step(self, env: Any, action: Any) -> Any:
        """A random frame skip comes from `np_random`, which wrappers draw from too."""
        return action, env.ale.getEpisodeFrameNumber()

    def step(self, env: Any, kept: Any) -> Any:
        env._frameskip = kept[1] - env.ale.getEpisodeFrameNumber()
        return env.step(kept[0])

    def steps_per_second(self, env: Any) -> float:
        skip = env._frameskip  # `render_fps` is 30 at any frame skip
        return 60 / float(np.mean(range(*skip)) if isinstance(skip, tuple) else skip)

    def checksum(self, observation: Any) -> int:
        """The emulator's saved state leaves out its sound."""
        is_mixed = isinstance(observation, dict)
        return super().checksum(observation["image"] if is_mixed else observation)


class _Attributes(Family):
    """For envs with attributes that are drawn when they are made, or that outlast a reset."""

    def __init__(self, module: str, *names: str) -> None:
        super().__init__(module)
        self._names = names

    def after_reset(self, env: Any, start: Any) -> Any:
        return start, {name: vars(env)[name] for name in self._names if name in vars(env)}

    def restart(self, env: Any, start: Any) -> Any:
        vars(env).update(start[1])
        return super().restart(env, start[0])


class _Lander(_Attributes):
    """Before gymnasium 1, its wind goes on from one episode to the next."""

    def restart(self, env: Any, start: Any) -> Any:
        earlier = {name: index - 1 for name, index in start[1].items()}  # a reset takes one step
        return super().restart(env, (start[0], earlier))


class _Cart(Family):
    """One cart of a batch, which begins from its state, as the carts share one generator."""

    def restart(self, env: Any, start: Any) -> Any:
        env.reset()
        env.state = start
        return start.astype(np.float32)


OTHER, CART = Family(), _Cart()
ATARI = _Atari("ale_py.env.", "shimmy.atari_env.", screens=True)
_KNOWN = (  # the first that fits
    Family("gymnasium.envs.classic_control."),
    _Attributes("gymnasium.envs.toy_text.frozen_lake.", "desc", "P", "initial_state_distrib"),
    Family("gymnasium.envs.toy_text."),
    # Not BipedalWalker, whose physics depends on its earlier episodes.
    _Lander("gymnasium.envs.box2d.lunar_lander.", "wind_idx", "torque_idx"),
    Family("gymnasium.envs.box2d.car_racing.", screens=True),
    ATARI,
    Family("minigrid.envs."),
)


def creator_of(spec: Any) -> Any:
    creator = getattr(spec, "entry_point", None)
    return load_env_creator(creator) if isinstance(creator, str) else creator


def family_of(creator: Any) -> Family | None:
    module = f"{getattr(creator, '__module__', '')}."
    return next((family for family in _KNOWN if module.startswith(family.modules)), None)


class Actions(Capture):
    name = "actions"
    replays = True

    def __init__(self, family: Family, creator: Any, kwargs: dict[str, Any]) -> None:
        self.family = family
        self._player = _Replay(family, functools.partial(creator, **kwargs))
        self._rate = 0.0

    def begin(self, env: Any, trace: Trace) -> bool:
        if not self.setup:
            self.setup = setup_of(self._player)
            self._rate = self.family.steps_per_second(env)
        trace.start, trace.steps_per_second = self.family.after_reset(env, trace.start), self._rate
        return True

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        size = 0
        if type(action) not in _NUMBERS:
            is_array = type(action) is np.ndarray
            size = _ARRAY_BYTES + (action.nbytes if is_array else len(pickle.dumps(action)))
        return (self.family.after_step(env, action), self.family.checksum(observation)), size


@dataclass
class _Replay:
    family: Family
    maker: functools.partial[Any]

    def play(self, trace: Trace) -> Iterator[Draw]:
        parameters = inspect.signature(self.maker).parameters.values()
        takes_mode = any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)
        env = (self.maker(render_mode="rgb_array") if takes_mode else self.maker()).unwrapped
        if not takes_mode:
            vars(env)["render_mode"] = "rgb_array"
        # A restored emulator has the right state, but draws it only at its next step.
        is_same = self.family.checksum(self.family.restart(env, trace.start)) == trace.states[0][1]
        if not (is_same or trace.rewards):
            raise Differed("at its reset")
        yield env.render if is_same else lambda: None
        for step, (action, check) in enumerate(trace.states[1:], 1):
            observation, reward, *_ = self.family.step(env, action)
            found = as_float(reward), self.family.checksum(observation)
            if found != (trace.rewards[step - 1], check):
                raise Differed(f"at step {step}")
            yield env.render
