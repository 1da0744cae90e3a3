"""PettingZoo and MPE2. The return is the sum over the agents."""

import copy
import functools
from typing import Any

from ..traces.trace import Trace
from . import generic
from .agents import AgentReturns
from .generic import Role, Step
from .inspecting import field, inherits

_ROOTS = ("AECEnv", "ParallelEnv")
_FAMILIES = ("atari", "butterfly", "classic", "mpe", "sisl")
_ENDING_WRAPPER = "pettingzoo.utils.wrappers.terminate_illegal.TerminateIllegalWrapper"


class Api(generic.Api):
    known = (*(f"pettingzoo.{family}." for family in _FAMILIES), "mpe2.")
    has_agents = True
    # Wrappers write into these.
    unchecked = frozenset(
        {"agents", "agent_selection", "_skip_agent_selection", "terminations", "truncations"}
        | {"rewards", "_cumulative_rewards", "infos"}
    )

    def __init__(self) -> None:
        self._returns = AgentReturns()
        self._turns: list[Any] = []  # the actions of the step that is under way
        self._reward = 0.0  # of those turns
        self._is_simultaneous = False  # its agents act at once, though they take turns
        self._is_step_over = False
        self._step: Step | None = None  # what the latest call of `step` came to
        self._has_ended = False
        self._penalty = 0.0  # for an illegal move, which is no step of the env

    def role(self, cls: type) -> Role:
        if inherits(cls, _ENDING_WRAPPER):
            return "wrapper"
        owner = next(base for base in cls.__mro__ if "unwrapped" in vars(base))
        return "env" if owner.__name__ in _ROOTS else None  # else it wraps or converts another

    def name(self, env: Any, spec: Any) -> str:
        return str((field(env, "metadata") or {}).get("name") or type(env).__name__)

    def read_reset(self, env: Any, result: Any) -> Any:
        observation = _seen(env) if result is None else super().read_reset(env, result)
        self._returns.clear(field(env, "agents", ()))
        self._is_simultaneous = bool((field(env, "metadata") or {}).get("is_parallelizable"))
        self._is_step_over = True
        self._step = None
        self._has_ended = False
        self._penalty = 0.0
        return observation

    def read_step(self, env: Any, action: Any, result: Any) -> Step | None:
        """Where agents act at once, a step is a turn of each, as a parallel wrapper counts."""
        if self._is_step_over:
            self._turns = []
            self._reward = 0.0
        self._turns.append(action)
        observation, rewards, ended, cut, *rest = result or _result_of_turn(env)
        self._reward += self._returns.add(rewards)
        agents = field(env, "agents", ended)
        living = [agent for agent in agents if not (ended.get(agent) or cut.get(agent))]
        if (
            result is None
            and self._is_simultaneous
            and living
            and field(env, "agent_selection", living[0]) != living[0]
        ):
            self._is_step_over = False
            self._step = None
            return None
        self._is_step_over = True
        self._has_ended = not living
        self.has_ended_agent = any(ended.values())
        is_limit = not living and any(cut.values())
        info = rest[0] if rest else None
        if not result:
            observation, info = _seen(env), field(env, "infos")
        self._step = observation, self._reward, not (living or is_limit), is_limit, info
        return self._step

    def read_wrapper_step(self, env: Any, result: Any) -> Step | None:
        """At an illegal move, the wrapper ends the game in the env's tables, without its step."""
        ended = field(env, "terminations")
        if ended and all(ended.values()) and not self._has_ended:
            self._has_ended = True
            self._penalty = self._returns.add(field(env, "rewards"))
            self._step = _seen(env), self._penalty, True, False, field(env, "infos")
        return self._step

    def describe(self, trace: Trace) -> None:
        self._returns.describe(trace)
        trace.episode_return = (trace.episode_return or 0.0) + self._penalty

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        given = vars(env)
        if "_ezpickle_args" not in given:
            return None
        cls: Any = type(env)
        return functools.partial(cls, *given["_ezpickle_args"], **given["_ezpickle_kwargs"])

    def is_replayable(self, module: str) -> bool:
        has_own_generator = "rlcard" in module or "hanabi" in module
        return super().is_replayable(module) and not has_own_generator

    def after_step(self, env: Any, action: Any) -> Any:
        return copy.copy(self._turns)

    def repeat(self, env: Any, kept: Any) -> Step | None:
        step = None
        for action in kept:
            step = self.read_step(env, action, env.step(action))
        return step


def _result_of_turn(env: Any) -> Step:
    """An AEC env's `step` returns nothing. Most turns need no observation and no `info`."""
    rewards = field(env, "rewards")
    ended = field(env, "terminations")
    cut = field(env, "truncations")
    if rewards is None or ended is None or cut is None:
        raise TypeError("its rewards, terminations and truncations are not plain attributes")
    return None, rewards, ended, cut, None


def _seen(env: Any) -> Any:
    """In place of an AEC env's observation, which only more of its code would give."""
    return str(field(env, "agent_selection")), len(field(env, "agents", ()))
