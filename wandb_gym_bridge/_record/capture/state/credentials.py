"""Masks what looks like a credential, where it lies among things that have to be kept."""

import functools
import itertools
import os
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

from . import places

_MIN_LENGTH = 6
_MAX_LENGTH = 8192
_MAX_MASKS = 10_000
_ITEMS_BY_DEPTH = (100, 20, 5, 0)
_MIN_TOKEN_LENGTH = 12
_CERTAIN = re.compile(r"secret|passw|passphrase|credential|(api|access|private|auth)_?(key|token)")
# An env's own key or token is a word, such as "yellow" or "achieved_goal".
_POSSIBLE = {"auth", "dsn", "key", "pwd", "token", "webhook"}
_WORDS = re.compile(r"[a-z_ ]+")
_URL_WITH_PASSWORD = re.compile(r"\w+://[^\s/:@]+:[^\s/@]+@")


class Credentials:
    """Once one is known it is masked wherever it appears, so equal strings stay equal."""

    def __init__(self) -> None:
        self.masks: dict[str, str] = {}
        self._numbers = itertools.count()
        variables = {name: value for name, value in os.environ.items() if name != "PWD"}
        self.note_all(variables, needed=())

    def note_all(self, values: Mapping[Any, Any], needed: Container[str]) -> None:
        """`needed` are the names that `render` reads. What it draws has to be true."""
        for name, value in list(values.items()):
            if type(value) is str and type(name) is str and name not in needed:
                self.note(name, value)

    def note(self, name: str, value: str) -> None:
        is_new = _MIN_LENGTH <= len(value) <= _MAX_LENGTH and value not in self.masks
        if is_new and _is_credential(name, value):
            if len(self.masks) >= _MAX_MASKS:
                self.masks.popitem()
            self.masks[value] = str(next(self._numbers)).rjust(len(value), "*")

    def is_in(self, name: Any, value: Any, needed: Container[str], depth: int = 0) -> bool:
        """Whether that value holds one, in its first items or attributes."""
        kind = type(value)
        if kind is str:
            self.note_all({name: value}, needed)
            return value in self.masks
        if issubclass(kind, dict):
            parts: Iterable[tuple[Any, Any]] = dict.items(value)
        elif kind in (list, tuple):
            parts = ((name, item) for item in value)
        elif kind.__dictoffset__ and places.is_data(value):
            parts = object.__getattribute__(value, "__dict__").items()
        else:
            return False
        first = list(itertools.islice(parts, _ITEMS_BY_DEPTH[depth]))
        return sum(self.is_in(key, part, needed, depth + 1) for key, part in first) > 0

    def mask_in(self, text: str) -> str:
        for value in sorted(self.masks, key=len, reverse=True):
            for quote in "'\"":
                text = text.replace(quote + value + quote, quote + self.masks[value] + quote)
        return text


@functools.lru_cache(maxsize=1024)
def _is_credential(name: str, value: str) -> bool:
    if _CERTAIN.search(name.lower()) or _URL_WITH_PASSWORD.match(value):
        return True
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    is_named_so = any(word.lower().removesuffix("s") in _POSSIBLE for word in words)
    return is_named_so and len(value) >= _MIN_TOKEN_LENGTH and not _WORDS.fullmatch(value)
