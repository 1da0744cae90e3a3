"""How numbers, steps and outcomes are written: in captions, strips, listings and the page."""

import math
import re
from collections.abc import Iterable
from fractions import Fraction

_STEPS = re.compile(r"(?P<number>\d+(\.\d+)?(e[+-]?\d{1,2})?)(?P<unit>[kmgb]?)", re.IGNORECASE)
_MESSAGE_LETTERS = 300
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9}


def number(value: float, digits: int = 6) -> str:
    """To that many significant digits, but a large number keeps all those before its point."""
    if math.isfinite(value) and abs(value) >= 10 ** (digits - 1):
        return f"{value:.0f}"
    return f"{value + 0.0:.{digits}g}"  # the sum turns -0 into 0


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}" if amount == 1 else f"{amount} {noun}s"


def read_steps(text: str) -> Fraction:
    """As people write them: 50_000, 50k or 5e4. Raises `ValueError`."""
    found = _STEPS.fullmatch(re.sub("[_, ]", "", text))
    if not found:
        raise ValueError(f"{text!r} is no count of steps")
    return Fraction(found["number"]) * _UNITS[found["unit"].lower()]


def step(global_step: int | None, after_step: int | None, env_step: int | None) -> str:
    """By the first of them that is known."""
    if global_step is not None:
        return f"training step {global_step}"
    if after_step is not None:
        return f"after step {after_step}"
    if env_step is not None:
        return f"env step {env_step}"
    return ""


def outcome(success: bool | None) -> str:
    if success is None:
        return ""
    return "succeeded" if success else "did not succeed"


def episode(number: int | None, env: int | None, worker: int | None, rank: int | None) -> str:
    """As in "episode 4 of env 1 of worker 2"."""
    places = {"episode": number, "env": env, "worker": worker, "rank": rank}
    return " of ".join(f"{name} {index}" for name, index in places.items() if index is not None)


def joined(parts: Iterable[str]) -> str:
    """Those that are not empty, with commas between them."""
    return ", ".join(part for part in parts if part)


def agent_return(value: float | None) -> str:
    return "" if value is None else f"agent's return {number(value)}"


def message_of(error: BaseException) -> str:
    """On one line. It calls none of the script's code, as an error's own `__str__` would be."""
    text = next((each for each in error.args if type(each) is str), "")
    return " ".join(text[:_MESSAGE_LETTERS].encode(errors="replace").decode().split())
