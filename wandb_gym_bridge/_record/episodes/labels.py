"""The one rule for each label of an episode. Captions, strips, listings and the page use these.

A `limit` is that of `slice.limit_of`: the length at which the script's own loop ends an episode.
"""

from collections.abc import Iterable

from ..._core import phrases
from ..._core.ranking import best_and_worst
from .episode import Episode

TERMINATED = "terminated"
TIME_LIMIT = "time limit"
RESET = "reset"
_TERMS_SHOWN = 3
_NAME_LETTERS = 24


def is_whole(episode: Episode, limit: int | None) -> bool:
    """The env or a wrapper ended it, or it succeeded, or it ran to the script's own limit."""
    if episode.ending == "failure":
        return False
    return episode.ending == "whole" or bool(episode.success) or episode.steps == limit


def oldest_first(episodes: Iterable[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda each: (each.time, each.clock))


def rivals(episodes: Iterable[Episode], limit: int | None) -> list[Episode]:
    """Those that are ranked. A part of an episode proves little, so whole ones go first."""
    episodes = oldest_first(episodes)
    whole = [each for each in episodes if is_whole(each, limit)]
    return whole or [each for each in episodes if each.ending == "cut"]


def winners(episodes: Iterable[Episode], limit: int | None) -> dict[str, Episode]:
    """The last, the best and the worst."""
    return winners_among(rivals(episodes, limit))


def winners_among(ranked: list[Episode]) -> dict[str, Episode]:
    """Of rivals that come oldest first."""
    if not ranked:
        return {}
    return {"last": ranked[-1], **best_and_worst(ranked, lambda each: each.merit)}


def ending_of(episode: Episode) -> str:
    """Why it ended, in a word or two."""
    if episode.ending == "failure":
        return "failure"
    if episode.success:
        return "success"
    if episode.reason:
        return episode.reason
    if episode.ending == "cut":
        return RESET
    if episode.ending == "unfinished":
        return "unfinished"
    # Format 1 has no cause for one that it took to be ended by the script's own limit.
    return {"terminated": TERMINATED, "truncated": TIME_LIMIT}.get(episode.cause, RESET)


def how_it_ended(episode: Episode) -> str:
    if episode.episode is None:  # poses that the script handed over
        return ""
    if episode.ending == "failure":
        return f"then {episode.cause}"
    if episode.success:
        return episode.outcome
    return phrases.joined([ending_of(episode), episode.outcome])


def describe(episode: Episode, limit: int | None) -> str:
    """All but which episode it is, and its step and returns."""
    parts = [phrases.count(episode.steps, "step")]
    if is_whole(episode, limit) or episode.ending == "failure":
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
    names = by_size(episode.terms)
    shown = [_term(episode, name) for name in names[:_TERMS_SHOWN]]
    if len(names) > _TERMS_SHOWN:
        shown.append(f"{len(names) - _TERMS_SHOWN} more")
    return f"terms ({', '.join(shown)})" if shown else ""


def _term(episode: Episode, name: str) -> str:
    text = f"{shortened(name)} {phrases.number(episode.terms[name], 4)}"
    weight = episode.weights.get(name)
    return text if weight is None else f"{text} with weight {phrases.number(weight, 4)}"
