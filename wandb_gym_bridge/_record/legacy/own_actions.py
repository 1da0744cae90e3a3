"""Replays the actions of an env that is no known simulator."""

import dataclasses
import functools
import pkgutil
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..draw.actions import Replay
from ..traces.trace import Differed, Draw
from . import pickles, places
from .places import Kind, Step
from .references import References
from .summary import summary
from .traces import OldTrace


class Address(NamedTuple):
    """How a replay finds a value. It was kept as a plain tuple."""

    root: int | str | None  # a place among the env's bases, a name to import, or None for the env
    steps: tuple[Step, ...]
    kind: Kind
    name: str


def play(trace: OldTrace) -> Iterator[Draw]:
    stored = trace.setup.stored_maker
    if not isinstance(stored, dict):  # format 1
        yield from Replay(trace, pickles.fetch(trace, stored)).play()
        return
    references = References(trace, stored["large"])
    (creator,) = references.load(stored["creator"])
    args, kwargs = references.load(stored["arguments"])
    replay = Replay(trace, functools.partial(creator, *args, **kwargs))
    if stored["checks"] is None:
        yield from replay.play()
        return
    comparison = _Comparison(replay.env, stored["checks"])
    for step, draw in enumerate(replay.play()):
        comparison.compare_at(step)
        yield functools.partial(comparison.draw, draw)
    # Else the real env went on, or was left in the middle of a step.
    if len(trace.rewards) == trace.steps and trace.ending != "failure":
        comparison.compare_at_end()
    comparison.conclude()


def reserve_of(trace: OldTrace) -> OldTrace:
    """The same episode, as the actions that were kept beside its snapshots."""
    setup, states = trace.replay
    reserve = dataclasses.replace(trace, capture="actions", setup=setup, states=states)
    if trace.first_step:
        reserve.rewards = setup.stored_maker["rewards"]
        reserve.first_step = 0
        reserve.earlier_return = 0.0
    return reserve


class _Comparison:
    """Of what `render` reads, with what the real env had. It may set some of that itself."""

    def __init__(self, env: Any, noted: dict[str, Any]) -> None:
        self._attributes = set(noted["attributes"])
        self._moving = [Address(*each) for each in noted["moving"]]
        self._checks = noted["checks"]
        self._ending = {Address(*each): real for each, real in noted["ending"].items()}
        self._owners = {each: _owner_at(each, env) for each in (*self._moving, *self._ending)}
        self._set_by_render: set[Address] = set()
        self._differing: dict[Address, str] = {}  # with when it first did

    def draw(self, draw: Draw) -> Any:
        before = {each: self._summary(each) for each in self._owners}
        picture = draw()
        self._set_by_render.update(each for each in before if before[each] != self._summary(each))
        return picture

    def compare_at(self, step: int) -> None:
        if step in self._checks:
            self._compare(zip(self._moving, self._checks[step], strict=True), f"at step {step}")

    def compare_at_end(self) -> None:
        self._compare(self._ending.items(), "at its end")

    def conclude(self) -> None:
        for address, when in self._differing.items():
            if address not in self._set_by_render:
                raise Differed(f"in `{address.name}`, {when}")

    def _compare(self, real: Iterable[tuple[Address, int]], when: str) -> None:
        for address, expected in real:
            if self._summary(address) != expected:
                self._differing.setdefault(address, when)

    def _summary(self, address: Address) -> int:
        value = places.contents(address.kind, self._owners[address]).get(address.name)
        return summary(value, self._attributes)


def _owner_at(address: Address, env: Any) -> Any:
    if address.root is None:
        return env
    if isinstance(address.root, int):
        return places.follow(type(env).__mro__[address.root], address.steps)
    return places.follow(pkgutil.resolve_name(address.root), address.steps)
