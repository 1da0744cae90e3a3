"""Settings: from `configure`, else from a `WANDB_GYM_BRIDGE_*` variable, else the default."""

import contextlib
import dataclasses
import difflib
import fnmatch
import functools
import numbers
import os
import string
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from . import phrases, process_state
from .guard import warn

PREFIX = "WANDB_GYM_BRIDGE_"
KEY_FIELDS = ("phase", "folder", "prefix", "name", "worker", "episode")
_BOOLEANS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n", "off"), False),
}


class Kind(NamedTuple):
    allowed: str
    accepts: Callable[[Any], bool]
    from_text: Callable[[str], Any]
    metavar: str = "N"  # for --help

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


def _is_amount(value: Any) -> bool:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    # A float32 cannot be compared with the largest float, and a huge int cannot become a float.
    return is_number and 0 <= (value if type(value) is int else float(value)) <= sys.float_info.max


def _is_step_count(value: object) -> bool:
    with contextlib.suppress(ValueError):
        return _step_count(str(value)) > 0
    return False


def _step_count(text: str) -> int:
    steps = phrases.read_steps(text)
    if steps.denominator != 1:
        raise ValueError(f"{text!r} is not whole")
    return int(steps)


def _parts(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value]


def _names(allowed: str, is_name: Callable[[Any], bool]) -> Kind:
    """One text with commas in it, or a list."""
    return Kind(allowed, lambda v: all(map(is_name, _parts(v))), str, "NAMES")


def whole_number(least: int) -> Kind:
    return Kind(
        f"a whole number, {least} or more",
        lambda v: isinstance(v, numbers.Integral) and not isinstance(v, bool) and int(v) >= least,
        int,
    )


def frame_rate(most: int) -> Kind:
    return Kind(
        f"a number over 0 and up to {most}", lambda v: _is_amount(v) and 0 < v <= most, float
    )


AMOUNT = Kind("a number, 0 or more", _is_amount, float)
SWITCH = Kind(
    "True or False (in a variable also 1/0, yes/no, on/off)",
    lambda v: isinstance(v, bool),
    lambda text: _BOOLEANS.get(text.lower()),
)
KEY = Kind("text", lambda v: v is None or (isinstance(v, str) and bool(v.strip())), str)
_SECONDS = AMOUNT._replace(metavar="SECONDS")
_STEPS = Kind("a whole number, 1 or more, such as 50000, 50k or 5e4", _is_step_count, _step_count)
_PATTERNS = _names("text, or a list of texts", lambda v: isinstance(v, str))
_CAMERAS = _names(
    "text or a number, or a list of those",
    lambda v: isinstance(v, str) or whole_number(-1).accepts(v),
)
_TEMPLATE = Kind(
    "text whose only fields are " + ", ".join(f"{{{name}}}" for name in KEY_FIELDS),
    _is_template,
    str,
    "TEMPLATE",
)


def _setting(kind: Kind, meaning: str, default: object = None) -> Any:
    """The variable, the launcher's option and the manual's table all follow from this."""
    default = False if kind is SWITCH else default
    return dataclasses.field(default=default, metadata={"kind": kind, "help": meaning})


@dataclasses.dataclass(frozen=True)
class Settings:
    key: str | None = _setting(_TEMPLATE, "A template for the key, such as `{phase}/{prefix}`.")
    monitor_all: bool = _setting(SWITCH, "Monitor every run, even without `monitor_gym=True`.")
    own_row: bool = _setting(
        SWITCH,
        "Log each clip at once in a row of its own. This advances the step, "
        "so wandb may then discard your `log(..., step=i)` rows.",
    )
    gallery: bool = _setting(
        SWITCH, "Log a row's clips as one list under their key, so the workspace has one panel."
    )
    quiet: bool = _setting(SWITCH, "Print no hints and no end-of-run line. Faults still warn.")
    disabled: bool = _setting(SWITCH, "Upload and print nothing. wandb's own patch stays off too.")
    stream: bool = _setting(SWITCH, "Encode a recorder's frames as they come.")
    max_height: int | None = _setting(
        whole_number(2)._replace(metavar="PIXELS"),
        "Where the bridge encodes frames, scale taller ones down to this.",
    )
    min_interval: float | None = _setting(
        _SECONDS,
        "The least seconds between uploads under one key. "
        "Each key's last clip still goes, at the run's end.",
    )
    max_megabytes: float | None = _setting(
        AMOUNT._replace(metavar="MB"),
        "The most video and kept episodes per run, in millions of bytes. A clip that would pass "
        "it is skipped.",
    )
    remove_files: bool = _setting(
        SWITCH, "Remove a clip's file once wandb has its own copy. Skipped clips keep theirs."
    )
    best_worst_of: int | None = _setting(
        whole_number(2),
        "Of every N whole-episode clips per key, keep the highest and the lowest return, "
        "as `videos/best` and `videos/worst`.",
    )
    record: bool = _setting(
        SWITCH,
        "Make videos with no recorder: of the latest, best and worst episodes, and of any crash. "
        "Implies `monitor_all`.",
    )
    record_every: float = _setting(
        _SECONDS,
        "With `record`, the seconds from one choice of episodes to the next. "
        "Unless you set it, the first few are shorter, and it grows after two hours.",
        300,
    )
    record_every_steps: int | None = _setting(
        _STEPS,
        "With `record`, choose episodes at each multiple of this training step, such as `50k` or "
        "`1e5`, not by the clock.",
    )
    record_camera: str | None = _setting(
        _CAMERAS,
        "With `record`, the name or number of a MuJoCo model's camera. "
        "Several, with commas between them, are shown side by side.",
    )
    keep_megabytes: float = _setting(
        AMOUNT._replace(metavar="MB"),
        "With `record`, the most disk for the episodes that `render` can show later, besides "
        "their models. 0 keeps none.",
        100,
    )
    no_upload_episodes: bool = _setting(
        SWITCH,
        "With `record`, do not send the kept episodes to W&B as a zip among the run's files.",
    )
    upload_models: bool = _setting(
        SWITCH, "With `record`, send MuJoCo models of over 2 MB with the kept episodes too."
    )
    no_curves: bool = _setting(SWITCH, "With `record`, log no curves under `episodes/`.")
    record_values: str | None = _setting(
        _PATTERNS,
        "With `record`, the numbers in `info` that get a curve under `episodes/values/`, with "
        "commas between their names. `*` matches any text.",
    )
    record_return: str = _setting(
        Kind("'env' or 'agent'", lambda v: v in ("env", "agent"), str, "env|agent"),
        "With `record`, the return that ranks episodes: the `env`'s own, or the `agent`'s, after "
        "the env's wrappers.",
        "env",
    )
    record_envs: str | None = _setting(
        _PATTERNS,
        "With `record`, the ids or class names of envs to film by calling their `render` during "
        "training, with commas between them. `*` matches any text.",
    )
    record_budget: float = _setting(
        Kind("a number from 0 to 100", lambda v: _is_amount(v) and v <= 100, float, "PERCENT"),
        "With `record`, the percent of wall time that filming may take, after a first 5 seconds. "
        "At 100, every episode is filmed.",
        3,
    )
    record_batch_megabytes: float = _setting(
        AMOUNT._replace(metavar="MB"),
        "With `record`, the most memory for the latest steps of a batched env, on its own device. "
        "More gives its videos more seconds.",
        200,
    )


KINDS: dict[str, Kind] = {f.name: f.metadata["kind"] for f in dataclasses.fields(Settings)}
# What `configure` was given, here or in the run's process.
configured = process_state.part(dict[str, Any])
listeners: list[Callable[[], None]] = []  # called after each `adopt`


@functools.cache
def variable(name: str) -> str:
    return PREFIX + name.upper()


def chosen() -> dict[str, Any]:
    """The settings that the user gave, in either way."""
    texts = {name: os.environ.get(variable(name), "").strip() for name in KINDS}
    values = {name: _from_variable(name, text) for name, text in texts.items() if text}
    return {**values, **configured()}


def current() -> Settings:
    settings = Settings(**{name: value for name, value in chosen().items() if value is not None})
    return Settings(disabled=True, quiet=True) if settings.disabled else settings


def value(name: str) -> Any:
    """Of one setting, for code that runs too often to read them all."""
    if name in configured():
        given = configured()[name]
    else:
        text = os.environ.get(variable(name), "").strip()
        given = _from_variable(name, text) if text else None
    return getattr(Settings, name) if given is None else given


def is_on(switch: str) -> bool:
    return bool(value(switch) and not value("disabled"))


def lists(setting: str, name: str) -> bool:
    """Whether a setting that holds patterns has one for that name."""
    patterns = value(setting).split(",") if value(setting) else []
    return any(fnmatch.fnmatchcase(name, pattern.strip()) for pattern in patterns)


def update(changes: Mapping[str, Any]) -> None:
    """Apply all of `changes`, or raise and apply none. None stands for the default."""
    for name, value in changes.items():
        if name not in KINDS:
            raise TypeError(f"unknown setting {name!r}; the settings are {', '.join(KINDS)}")
        if value is not None:
            KINDS[name].check(name, value)
    # Through text, a numpy number becomes a plain one, which workers can be sent as JSON.
    texts = {k: ",".join(map(str, _parts(v))) for k, v in changes.items() if v is not None}
    adopt({k: KINDS[k].from_text(texts[k]) if k in texts else None for k in changes})


def adopt(values: Mapping[str, Any]) -> None:
    """The one way to change `configured`, as for values that another process has checked."""
    configured().update(values)
    for listener in listeners:
        listener()


def hint(message: str, *, topic: str | None = None) -> None:
    """A warning that reports no fault, so `quiet` silences it."""
    if not current().quiet:
        warn(message, topic=topic)


def unknown_variables() -> list[str]:
    """A sentence for each variable that looks like ours, but names no setting."""
    known = [name.upper() for name in KINDS]
    given = {name.removeprefix(PREFIX) for name in os.environ if name.startswith(PREFIX)}
    return [
        f"{PREFIX}{name} is no setting, so it is ignored. "
        f"Did you mean {PREFIX}{difflib.get_close_matches(name.upper(), known, 1, 0)[0]}?"
        for name in sorted(given.difference(known))
    ]


@functools.cache  # so that a bad value warns once
def _from_variable(name: str, text: str) -> Any:
    try:
        return KINDS[name].parse(variable(name), text)
    except ValueError as error:
        warn(f"{error}. Using the default.")
        return None
