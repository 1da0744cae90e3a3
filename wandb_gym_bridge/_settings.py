"""Settings: from `configure`, else from a `WANDB_GYM_BRIDGE_*` variable, else the default."""

from __future__ import annotations

import contextlib
import functools
import math
import numbers
import os
import string
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict

from ._guard import warn

KEY_FIELDS = ("phase", "folder", "prefix", "name", "worker", "episode")
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off"), False),
}


@dataclass(frozen=True)
class Settings:
    key: str | None = None
    monitor_all: bool = False
    own_row: bool = False
    quiet: bool = False
    disabled: bool = False
    stream: bool = False
    max_height: int | None = None
    min_interval: float | None = None
    max_megabytes: float | None = None
    remove_files: bool = False
    best_worst_of: int | None = None


class Changes(TypedDict, total=False):
    """`Settings` as keyword arguments, for type checkers."""

    key: str | None
    monitor_all: bool | None
    own_row: bool | None
    quiet: bool | None
    disabled: bool | None
    stream: bool | None
    max_height: int | None
    min_interval: float | None
    max_megabytes: float | None
    remove_files: bool | None
    best_worst_of: int | None


class Kind(NamedTuple):
    allowed: str
    accepts: Callable[[Any], bool]
    from_text: Callable[[str], Any]

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise ValueError(f"{name} must be {self.allowed}, not {value!r}")

    def parse(self, name: str, text: str) -> Any:
        with contextlib.suppress(ValueError):
            if self.accepts(value := self.from_text(text)):
                return value
        raise ValueError(f"{name} must be {self.allowed}, not {text!r}")


def _is_template(value: object) -> bool:
    if not isinstance(value, str) or not value.strip():
        return False
    try:
        parts = list(string.Formatter().parse(value))
    except ValueError:
        return False
    return all(
        name is None or (name in KEY_FIELDS and not spec and not conversion)
        for _, name, spec, conversion in parts
    )


def whole_number(least: int) -> Kind:
    return Kind(
        f"a whole number, {least} or more",
        lambda v: isinstance(v, numbers.Integral) and not isinstance(v, bool) and int(v) >= least,
        int,
    )


AMOUNT = Kind(
    "a number, 0 or more",
    lambda v: isinstance(v, numbers.Real) and not isinstance(v, bool) and 0 <= float(v) < math.inf,
    float,
)
SWITCH = Kind(
    "True or False (in a variable also 1/0, yes/no, on/off)",
    lambda v: isinstance(v, bool),
    lambda text: _BOOLEANS.get(text.lower()),
)
_TEMPLATE = Kind(
    "text whose only fields are " + ", ".join(f"{{{name}}}" for name in KEY_FIELDS),
    _is_template,
    str,
)
KINDS = {
    "key": _TEMPLATE,
    "monitor_all": SWITCH,
    "own_row": SWITCH,
    "quiet": SWITCH,
    "disabled": SWITCH,
    "stream": SWITCH,
    "max_height": whole_number(2),
    "min_interval": AMOUNT,
    "max_megabytes": AMOUNT,
    "remove_files": SWITCH,
    "best_worst_of": whole_number(2),
}

_configured: dict[str, Any] = {}


def variable(name: str) -> str:
    return f"WANDB_GYM_BRIDGE_{name.upper()}"


def current() -> Settings:
    values = {
        name: _from_variable(name, text)
        for name in KINDS
        if (text := os.environ.get(variable(name), "").strip())
    }
    return Settings(**{k: v for k, v in {**values, **_configured}.items() if v is not None})


def update(changes: Mapping[str, Any]) -> None:
    """Apply all of `changes`, or raise and apply none. None stands for the default."""
    for name, value in changes.items():
        if name not in KINDS:
            raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(KINDS)}")
        if value is not None:
            KINDS[name].check(name, value)
    # Through text, a numpy number becomes a plain one, which workers can be sent as JSON.
    _configured.update(
        {k: None if v is None else KINDS[k].from_text(str(v)) for k, v in changes.items()}
    )


def hint(message: str, *, topic: str | None = None) -> None:
    """A warning that reports no fault, so `quiet` silences it."""
    settings = current()
    if not (settings.quiet or settings.disabled):
        warn(message, topic=topic)


@functools.cache  # so that a bad value warns once
def _from_variable(name: str, text: str) -> Any:
    try:
        return KINDS[name].parse(variable(name), text)
    except ValueError as error:
        warn(f"{error}. Using the default.")
        return None
