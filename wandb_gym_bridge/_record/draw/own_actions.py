"""Replays the actions of an env that is no known simulator."""

import dataclasses
import functools
import pkgutil
from collections.abc import Iterator
from typing import Any

from ..capture.state import places
from ..capture.state.summary import summary
from ..trace import Differed, Draw, Trace
from .actions import Replay
from .references import References


def play(trace: Trace) -> Iterator[Draw]:
    stored = trace.setup.stored_maker
    references = References(trace, stored["large"])
    (creator,) = references.load(stored["creator"])
    args, kwargs = references.load(stored["arguments"])
    replay = Replay(trace, functools.partial(creator, *args, **kwargs))
    shared = _Shared(type(replay.env), stored)
    for draw in replay.play():
        yield functools.partial(shared.draw, draw)
    if len(trace.rewards) == trace.steps:  # else the real episode went on
        shared.compare()


def reserve_of(trace: Trace) -> Trace:
    """The same episode, as the actions that were kept beside its snapshots."""
    setup, states = trace.replay
    reserve = dataclasses.replace(trace, capture="actions", setup=setup, states=states)
    if trace.first_step:
        reserve.rewards = setup.stored_maker["rewards"]
        reserve.first_step = 0
        reserve.earlier_return = 0.0
    return reserve


class _Shared:
    """What `render` reads beside the env's attributes: globals, closures and its classes' data."""

    def __init__(self, env_class: type, stored: dict[str, Any]) -> None:
        self._attributes = set(stored["attributes"])
        self._owners = []
        self._real = []
        self._set_by_render: set[int] = set()
        for root, steps, kind, name, real in stored["ending"]:
            code = env_class.__mro__[root] if isinstance(root, int) else pkgutil.resolve_name(root)
            self._owners.append((kind, places.follow(code, steps), name))
            self._real.append(real)

    def draw(self, draw: Draw) -> Any:
        before = self._summaries()
        picture = draw()
        pairs = enumerate(zip(before, self._summaries(), strict=True))
        self._set_by_render.update(index for index, (old, new) in pairs if old != new)
        return picture

    def compare(self) -> None:
        for index, found in enumerate(self._summaries()):
            if found != self._real[index] and index not in self._set_by_render:
                _kind, _owner, name = self._owners[index]
                raise Differed(f"in `{name}`, at its end")

    def _summaries(self) -> list[int]:
        values = (places.contents(kind, owner).get(name) for kind, owner, name in self._owners)
        return [summary(value, self._attributes) for value in values]
