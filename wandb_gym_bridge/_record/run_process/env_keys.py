"""Which part of a key stands for each env."""

import itertools
import re


class EnvKeys:
    """A run's first env has the plain keys. Up to `most`, the others have their names in theirs."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._parts: dict[str, str] = {}

    def admit(self, name: str) -> bool:
        """Returns whether that env has keys."""
        if name not in self._parts and len(self._parts) < self._most:
            self._parts[name] = self._unused(re.sub(r"\W+", "_", name)) if self._parts else ""
        return name in self._parts

    def part(self, name: str) -> str:
        return self._parts[name]

    def _unused(self, part: str) -> str:
        numbered = (f"{part}_{number}" for number in itertools.count(2))
        candidates = itertools.chain([part], numbered)
        return next(each for each in candidates if each not in self._parts.values())
