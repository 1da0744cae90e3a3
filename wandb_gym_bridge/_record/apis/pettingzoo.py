"""PettingZoo and MPE2. The return is the sum over the agents."""

import copy
import functools
from collections import defaultdict
from typing import Any

from ..observations import as_float
from ..trace import Trace
from . import generic
from .generic import Role, Step

MAX_AGENTS = 6  # whose returns are shown
_ROOTS = ("AECEnv", "ParallelEnv")


class Api(generic.Api):
    known = ("pettingzoo.", "mpe2.")

    def role(self, cls: type) -> Role:
        owner = next(base for base in cls.__mro__ if "unwrapped" in vars(base))
        return "env" if owner.__name__ in _ROOTS else None  # else it wraps or converts another

    def name(self, env: Any, spec: Any) -> str:
        return str((getattr(env, "metadata", None) or {}).get("name") or type(env).__name__)

    def read_reset(self, env: Any, result: Any) -> Any:
        self._returns = defaultdict(float, dict.fromkeys(env.agents, 0.0))
        self._turns: list[Any] = []  # the actions of the step that is under way
        self._reward, self._is_over = 0.0, False
        return _seen(env) if result is None else super().read_reset(env, result)

    def read_step(self, env: Any, action: Any, result: Any) -> Step | None:
        """Where agents act at once, a step is a turn of each, as a parallel wrapper counts."""
        if self._is_over:
            self._turns, self._reward = [], 0.0
        self._turns.append(action)
        values = result or (_seen(env), env.rewards, env.terminations, env.truncations)
        observation, rewards, ended, cut = values[:4]
        for agent, reward in rewards.items():
            self._returns[agent] += (reward := as_float(reward))
            self._reward += reward
        living = [agent for agent in env.agents if not (ended.get(agent) or cut.get(agent))]
        is_simultaneous = result is None and env.metadata.get("is_parallelizable")
        self._is_over = not (is_simultaneous and living) or env.agent_selection == living[0]
        if not self._is_over:
            return None
        is_limit = not living and any(cut.values())
        return observation, self._reward, not (living or is_limit), is_limit, None

    def describe(self, trace: Trace) -> None:
        returns = list(self._returns.values())
        shown = [f"{agent}: {value:.4g}" for agent, value in self._returns.items()]
        trace.note = ", ".join(shown[:MAX_AGENTS]) + (", ..." if shown[MAX_AGENTS:] else "")
        if len(returns) == 2 and returns[0] == -returns[1]:
            trace.first_players_return = float(returns[0])

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        if "_ezpickle_args" not in vars(env):
            return None
        cls: Any = type(env)
        return functools.partial(cls, *env._ezpickle_args, **env._ezpickle_kwargs)

    def is_replayable(self, module: str) -> bool:
        has_own_generator = "rlcard" in module or "hanabi" in module
        return super().is_replayable(module) and not has_own_generator

    def after_step(self, env: Any, action: Any) -> Any:
        return copy.copy(self._turns)

    def repeat(self, env: Any, kept: Any) -> Step | None:
        return [self.read_step(env, action, env.step(action)) for action in kept][-1]


def _seen(env: Any) -> Any:
    """In place of an AEC env's observation, which only more of its code would give."""
    return str(env.agent_selection), len(env.agents)
