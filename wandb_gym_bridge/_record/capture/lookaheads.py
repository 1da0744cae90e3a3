"""Tells a planner's lookahead from the other changes that a script makes between steps."""

from collections.abc import Hashable, Mapping

_MAX_STATES = 10_000

Parts = Mapping[str, Hashable]  # of a state


class Lookaheads:
    """For one episode."""

    def __init__(self) -> None:
        self._steps = -1
        self._earlier: dict[int, tuple[int, int]] = {}  # by state, its latest step and observation
        self._before_last: Parts = {}
        self._last: Parts = {}
        self._observation = 0

    def note(self, parts: Parts, observation: int) -> None:
        """The state after the reset, or after a step. `observation` is a checksum."""
        if len(self._earlier) >= _MAX_STATES:
            self._earlier.clear()
        self._steps += 1
        self._earlier[_hash(parts)] = self._steps, observation
        self._before_last = self._last
        self._last = parts
        self._observation = observation

    def is_put_back(self, parts: Parts) -> bool:
        """Whether the state before a step is an earlier one, and the last step is undone."""
        if parts == self._last:
            return False
        earlier = self._earlier.get(_hash(parts))
        if earlier is None:
            return False
        step, observation = earlier
        is_respawn = step == 0 and self._steps > 1  # a planner goes on to later states
        stepped = [key for key, part in self._last.items() if self._before_last.get(key) != part]
        is_undone = all(parts.get(key) != self._last[key] for key in stepped)
        return is_undone and observation != self._observation and not is_respawn


def _hash(parts: Parts) -> int:
    return hash(frozenset(parts.items()))
