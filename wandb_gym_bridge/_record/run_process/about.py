"""Writes a run's name and config beside its episodes, by which the viewer tells runs apart."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import msgspec

from ..._core import files
from ..._core.clip import ordered_words
from ..._transport.routing import Target
from ..storage.store import ABOUT, About

MAX_VALUES = 1000
MAX_LETTERS = 200  # of a name or a value. A longer one is left out
_MAX_DEPTH = 5
# People send these folders to each other, so text is left out at the least sign of a secret.
_PASSWORD = "passw(?:or)?d|passphrase|passcode|pwd"
_SECRET = f"{_PASSWORD}|auth|bearer|cookie|cred(?!it)|dsn|key|private|secret|token|webhook"
_SECRET_NAME = re.compile(rf"{_SECRET}|\b(?:environ|pass|pw)\b")
_SECRET_IN_TEXT = re.compile(rf"(?:{_SECRET})\w*['\"]?[\s=:,]|://|:\S+@", re.IGNORECASE)
_PASSWORD_NAME = re.compile(f"(?:{_PASSWORD})$")  # whose value is a secret even as a number
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")


def write(folder: Path, target: Target, earlier: bytes) -> bytes:
    """Unless it is as `earlier`. Returns what the file now holds."""
    project, _, run_id = target.outbox.run.rpartition("/")
    name, config = target.name_and_config()
    content = msgspec.json.encode(About(run_id, _valid(name), _valid(project), shareable(config)))
    if content != earlier:
        files.write_whole(folder / ABOUT, content)
    return content


def shareable(config: Mapping[Any, Any]) -> dict[str, Any]:
    """Its plain values by their dotted names, without what may be a secret."""
    return dict(itertools.islice(_plain_values(config, "", _MAX_DEPTH), MAX_VALUES))


def _plain_values(config: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in list(itertools.islice(config.items(), MAX_VALUES)):
        name = _valid(f"{prefix}{key}")
        if name.startswith("_") or len(name) > MAX_LETTERS:
            continue
        words = " ".join(ordered_words(name))
        if isinstance(value, Mapping):
            yield from _plain_values(value, f"{name}.", depth - 1) if depth else ()
        elif value is None or type(value) is bool:
            yield name, value
        elif _PASSWORD_NAME.search(words):
            continue
        elif type(value) is int:
            yield name, value
        elif isinstance(value, float) and math.isfinite(value):
            yield name, float(value)
        elif isinstance(value, Sized) and len(value) > MAX_LETTERS:
            continue
        elif not _SECRET_NAME.search(words) and _may_be_shown(str(value)):
            yield name, _valid(str(value))


def _may_be_shown(text: str) -> bool:
    """Not an address, which may hold a password, nor a text such as `--token abc`."""
    if len(text) > MAX_LETTERS or _SECRET_IN_TEXT.search(text):
        return False
    return not any(map(_looks_random, _LONG_WORD.findall(text)))


def _looks_random(word: str) -> bool:
    """A name such as SpaceInvadersNoFrameskip has longer parts than a key has."""
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+", word)
    return len(word) / len(parts) < 4


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
