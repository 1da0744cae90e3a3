"""Finds the env's own reason for an episode's end: a text or a flag that is new in `info`."""

from collections.abc import Iterator

import numpy as np

from ..._core.ranking import SUCCESS_KEYS
from .infos import MAX_KEYS, Name, Reading, as_text

MAX_ORDINARY = 16  # values of one name. One that has more says nothing of an ending
# These only repeat what is known in another way.
NO_REASONS = frozenset({*SUCCESS_KEYS, "TimeLimit.truncated", "done", "terminated", "truncated"})


class Reasons:
    """For one env. What it has said at a step that was not an episode's last is no reason."""

    def __init__(self) -> None:
        self._ordinary: dict[Name, set[str]] = {}
        self._noted: Reading | None = None

    def note_ordinary(self, reading: Reading | None) -> None:
        if reading is None or not reading.marks:
            return
        noted = self._noted
        if noted and noted.layout is reading.layout and noted.marks == reading.marks:
            return
        self._noted = reading
        for name, said in _said(reading):
            if name in self._ordinary or len(self._ordinary) < MAX_KEYS:
                values = self._ordinary.setdefault(name, set())
                if len(values) < MAX_ORDINARY:
                    values.add(said)

    def reason_in(self, reading: Reading | None) -> str:
        """At an episode's last step. A text says more than a flag."""
        if reading is None or not reading.marks:
            return ""
        new = [(name, said) for name, said in _said(reading) if self._is_new(name, said)]
        texts = [said for name, said in new if said != name.key]
        flags = [said for name, said in new if said == name.key]
        return next(iter(texts + flags), "")

    def _is_new(self, name: Name, said: str) -> bool:
        if name not in self._ordinary:
            return len(self._ordinary) < MAX_KEYS  # else each step brings new names
        values = self._ordinary[name]
        return said not in values and len(values) < MAX_ORDINARY


def _said(reading: Reading) -> Iterator[tuple[Name, str]]:
    """Each text, and the name of each flag that is set."""
    for name, value in zip(reading.layout.mark_names, reading.marks, strict=True):
        if name.key in NO_REASONS:
            continue
        if not isinstance(value, bool | np.bool_):
            said = as_text(value)
        elif value:
            said = name.key
        else:
            continue
        if said:
            yield name, said
