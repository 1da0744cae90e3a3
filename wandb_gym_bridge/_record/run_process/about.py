"""Writes a run's name and config beside its episodes, by which the viewer tells runs apart."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import msgspec

from ..._core import files
from ..._core.clip import words_in
from ..._transport.routing import Target
from ..storage.store import ABOUT, About

MAX_VALUES = 1000
MAX_LETTERS = 200  # of a name or a value. A longer one is left out
_MAX_DEPTH = 5
# People send these folders to each other.
_SECRET_WORDS = frozenset(
    {"apikey", "auth", "credential", "credentials", "environ", "key", "passwd", "password"}
    | {"secret", "token", "webhook"}
)


def write(folder: Path, target: Target, earlier: bytes) -> bytes:
    """Unless it is as `earlier`. Returns what the file now holds."""
    project, _, run_id = target.outbox.run.rpartition("/")
    name, config = target.name_and_config()
    values = dict(itertools.islice(_plain_values(config, "", _MAX_DEPTH), MAX_VALUES))
    content = msgspec.json.encode(About(run_id, _valid(name), _valid(project), values))
    if content != earlier:
        files.write_whole(folder / ABOUT, content)
    return content


def _plain_values(config: Mapping[Any, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in list(itertools.islice(config.items(), MAX_VALUES)):
        name = _valid(f"{prefix}{key}")
        if name.startswith("_") or len(name) > MAX_LETTERS or words_in(str(key)) & _SECRET_WORDS:
            continue
        if isinstance(value, Mapping):
            yield from _plain_values(value, f"{name}.", depth - 1) if depth else ()
        elif value is None or type(value) in (bool, int):
            yield name, value
        elif isinstance(value, float) and math.isfinite(value):
            yield name, float(value)
        elif isinstance(value, Sized) and len(value) > MAX_LETTERS:
            continue
        elif _may_be_shown(str(value)):
            yield name, _valid(str(value))


def _may_be_shown(text: str) -> bool:
    return len(text) <= MAX_LETTERS and "://" not in text  # an address may hold a password


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
