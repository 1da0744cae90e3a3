"""The one rule for each label of an episode. Captions, strips, listings and the page use these."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._core import phrases
from .episode import Episode
from .table import Column, Table, numbered

TERMINATED = "terminated"
TIME_LIMIT = "time limit"
RESET = "reset"
MAX_ENDINGS = 32
OTHER_ENDINGS = "other"
_TERMS_SHOWN = 3
_NAME_LETTERS = 24


def ending_of(episode: Episode) -> str:
    """Why it ended, in a word or two."""
    return _ending(episode.ending, bool(episode.success), episode.reason, episode.cause)


def endings_of(table: Table) -> NDArray[Any]:
    successes = (table.success == 1).tolist()
    return np.array(list(map(_ending, table.ending, successes, table.reason, table.cause)), object)


@functools.lru_cache(maxsize=1024)
def _ending(ending: str, is_success: bool, reason: str, cause: str) -> str:
    if ending == "failure":
        return "failure"
    if is_success:
        return "success"
    if reason:
        return reason
    if cause == "terminated":
        return TERMINATED
    if cause == "truncated":
        return TIME_LIMIT
    return "unfinished" if ending == "unfinished" else RESET


def commonest(endings: NDArray[Any], counts: Column) -> NDArray[Any]:
    """Past a limit, the rarer ones become one."""
    names, ending = numbered(endings)
    shown = np.array(names, object)
    rarest_last = (-np.bincount(ending, counts, len(names))).argsort(kind="stable")
    shown[[each for each in rarest_last[MAX_ENDINGS:] if names[each]]] = OTHER_ENDINGS
    return shown[ending]


def how_it_ended(episode: Episode) -> str:
    if episode.episode is None and episode.has_picture:  # poses that the script handed over
        return ""
    if episode.ending == "failure":
        return f"then {episode.cause}"
    if episode.success:
        return episode.outcome
    return phrases.joined([ending_of(episode), episode.outcome])


def describe(episode: Episode) -> str:
    """All but which episode it is, and its step and returns."""
    parts = [phrases.count(episode.steps, "step")]
    if episode.is_counted or episode.ending in ("whole", "failure") or episode.success:
        parts.append(how_it_ended(episode))
    else:
        parts += ["cut short", episode.outcome]
    parts.append(_largest_terms(episode))
    return phrases.joined(parts)


def by_size(terms: dict[str, float]) -> list[str]:
    """Their names, the largest first."""
    return sorted(terms, key=lambda name: -abs(terms[name]))


def shortened(name: str) -> str:
    return name if len(name) <= _NAME_LETTERS else f"{name[: _NAME_LETTERS - 3]}..."


def _largest_terms(episode: Episode) -> str:
    terms, weights = episode.terms, episode.weights
    names = by_size(terms)
    shown = [_term(name, terms[name], weights.get(name)) for name in names[:_TERMS_SHOWN]]
    if len(names) > _TERMS_SHOWN:
        shown.append(f"{len(names) - _TERMS_SHOWN} more")
    return f"terms ({', '.join(shown)})" if shown else ""


def _term(name: str, value: float, weight: float | None) -> str:
    text = f"{shortened(name)} {phrases.number(value, 4)}"
    return text if weight is None else f"{text} with weight {phrases.number(weight, 4)}"
