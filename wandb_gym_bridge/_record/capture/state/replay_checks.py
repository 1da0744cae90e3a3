"""Notes what `render` reads during a real episode, so that its replay can be compared.

An enemy that shows in no observation may go another way in the replay, and still end where it did.
"""

import time
from typing import Any, NamedTuple

from .. import modules
from . import places
from .picklers import OMITTED
from .places import Key, Kind, Step
from .summary import summary
from .survey import CodeReplaced, Survey

_SECONDS_A_STEP = 5e-6  # on average. What takes longer is noted only at some steps
_MAX_STRIDE = 16
_FIRST_STEPS = 4  # which are all noted


class Address(NamedTuple):
    """How a replay finds a value. It is kept as a plain tuple."""

    root: int | str | None  # a place among the env's bases, a name to import, or None for the env
    steps: tuple[Step, ...]
    kind: Kind
    name: str


class _Watched(NamedTuple):
    address: Address
    owner: Any  # None for the env


class ReplayChecks:
    """For one env."""

    def __init__(self, survey: Survey, env: Any, private: list[str]) -> None:
        """`private` are the attributes whose credentials the replay has only as masks."""
        self._survey = survey
        self._private = private
        self._first = {each.address: self._summary(each, env) for each in self._all(env)}
        self._moving: dict[Address, _Watched] = {}  # those that an episode has changed
        # Of the episode under way.
        self._checks: dict[int, list[int]] = {}  # of those that move, by step
        self._next_step = 0

    def begin(self) -> None:
        self._checks = {}
        self._next_step = 1

    def note(self, env: Any, step: int) -> None:
        if step < self._next_step or not self._moving:
            return
        began = time.perf_counter()
        self._checks[step] = [self._summary(each, env) for each in self._moving.values()]
        stride = min(_MAX_STRIDE, int((time.perf_counter() - began) / _SECONDS_A_STEP))
        self._next_step = step + (1 if step < _FIRST_STEPS else stride)

    def end(self, env: Any) -> dict[str, Any]:
        """Plain data, for `draw/own_actions.py`."""
        moving = list(map(tuple, self._moving))
        ending = {}
        for each in self._all(env):
            found = self._summary(each, env)
            if found != self._first.get(each.address):
                self._moving[each.address] = each
            # A steady attribute may differ harmlessly, as sprites that only a replay loads do.
            if each.owner is not None or each.address in self._moving:
                ending[tuple(each.address)] = found
        attributes = list(self._survey.reach.attributes)
        return {
            "moving": moving,
            "checks": self._checks,
            "ending": ending,
            "attributes": attributes,
        }

    def _summary(self, watched: _Watched, env: Any) -> int:
        owner = env if watched.owner is None else watched.owner
        value = places.contents(watched.address.kind, owner).get(watched.address.name)
        return summary(value, self._survey.reach.attributes)

    def _all(self, env: Any) -> list[_Watched]:
        try:
            values = self._survey.values_of(env)
        except CodeReplaced:
            values = self._survey.values_of(env)
        found = (self._watched(key) for key, value in values.items() if value is not OMITTED)
        return [each for each in found if each and each.address.name in self._survey.drawn]

    def _watched(self, key: Key) -> _Watched | None:
        if isinstance(key, str):
            is_compared = key not in self._private and key != "render_mode"
            return _Watched(Address(None, (), "module", key), None) if is_compared else None
        reach = self._survey.reach
        number, name = key
        place = reach.places[number]
        route = place.routes[0]
        root = _name_of(reach.code[route.root], reach.env_class)
        if root is None:
            return None
        return _Watched(Address(root, route.steps, place.kind, name), place.owner)


def _name_of(code: Any, env_class: type) -> int | str | None:
    if code in env_class.__mro__:
        return env_class.__mro__.index(code)
    if not modules.is_importable(code):
        return None
    qualified_name = getattr(code, "__qualname__", "")
    return f"{code.__module__}:{qualified_name}" if qualified_name else code.__name__
