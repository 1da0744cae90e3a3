"""The return of each agent, in an env that has several."""

import string
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from ..traces.observations import as_float
from ..traces.trace import Trace

MAX_SHOWN = 6  # agents, or else teams
_PLAIN = (int, float)


class AgentReturns:
    """Of the episode under way."""

    def __init__(self) -> None:
        self._returns: dict[Any, float] = {}

    def clear(self, agents: Iterable[Any]) -> None:
        self._returns = dict.fromkeys(agents, 0.0)

    def add(self, rewards: Mapping[Any, Any]) -> float:
        """Returns their sum."""
        total, returns = 0.0, self._returns
        for agent, given in rewards.items():
            reward = float(given) if isinstance(given, _PLAIN) else as_float(given)
            returns[agent] = returns.get(agent, 0.0) + reward
            total += reward
        return total

    def describe(self, trace: Trace) -> None:
        sides = self._sides()
        shown = [f"{side}: {value:.4g}" for side, value in sides[:MAX_SHOWN]]
        if len(sides) > MAX_SHOWN:
            shown.append("...")
        trace.note = ", ".join(shown)
        if len(sides) == 2:
            (_, first), (_, second) = sides
            if first == -second:
                trace.first_players_return = first

    def _sides(self) -> list[tuple[str, float]]:
        """Each agent, or where that would leave some out, each team, as of red_0 and red_1."""
        agents = [(str(agent), value) for agent, value in self._returns.items()]
        teams: dict[str, list[float]] = defaultdict(list)
        for agent, value in agents:
            teams[agent.rstrip(string.digits).rstrip("_- ") or "agents"].append(value)
        if len(agents) <= MAX_SHOWN or len(teams) == 1:
            return agents
        return [
            (team if len(values) == 1 else f"{len(values)} {team}", sum(values))
            for team, values in teams.items()
        ]
