"""Opens the `slice.json` of formats 1 and 2, which had a few episodes, and sums over all."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
import xxhash

from ..episodes import labels
from ..episodes.episode import Ending, Episode, KeptCode, Name
from ..episodes.slice import Slice
from ..episodes.table import Table
from ..episodes.terms import Formula, Term

_UNKNOWN_ENDING = "unknown"


@dataclass(eq=False)
class _OldEpisode(Episode):
    old_terms: dict[str, float] = field(default_factory=dict)
    env_steps: int = 0
    format: int | None = None
    runs_code: bool = True
    folders: list[str] = field(default_factory=list)
    sources: list[Name] = field(default_factory=list)


class _Sums(msgspec.Struct):
    values: dict[str, float] = {}
    term_names: dict[str, str] = {}
    constant: float = 0.0


class _Tally(msgspec.Struct):
    """Its failures are only among its endings."""

    count: int = 0
    total_return: float = 0.0
    total_steps: int = 0  # format 1 did not count them
    least: float | None = None
    most: float | None = None
    successes: int | None = None  # at any step
    endings: dict[str, int] = {}  # format 1 has none
    sums: _Sums = msgspec.field(default_factory=_Sums)


class _OldSlice(msgspec.Struct):
    """Of the episodes that the script interrupted, only the longest were counted."""

    name: str
    is_evaluation: bool
    episodes: list[_OldEpisode]
    longest: int = 0
    whole: _Tally = msgspec.field(default_factory=_Tally)
    longest_cut: _Tally = msgspec.field(default_factory=_Tally)
    longest_unfinished: _Tally = msgspec.field(default_factory=_Tally)


def migrated(text: bytes) -> tuple[Slice, list[str]]:
    """Also returns the files that it replaces. Its details are in the order of the old ones."""
    index = msgspec.json.decode(text)
    version = index["version"]
    given = _from_format_1(index) if version == 1 else index["slice"]
    for each in given["episodes"]:
        each["old_terms"] = each.get("terms", {})
    old = msgspec.convert(given, _OldSlice)
    for episode in old.episodes:
        _bring_up_to_date(episode, version)
    kept = Slice.of(old.episodes)
    last = kept.episode_at(len(kept) - 1)
    interrupted = [e for e in old.episodes if e.ending in ("cut", "unfinished") and not e.success]
    tables = [kept.table]
    tables += _others(old.whole, "whole", [e for e in old.episodes if e not in interrupted], last)
    longest: dict[Ending, _Tally] = {"cut": old.longest_cut, "unfinished": old.longest_unfinished}
    for ending, tally in longest.items():
        own = [each for each in interrupted if (each.ending, each.steps) == (ending, old.longest)]
        tables += _others(tally, ending, own, last)
    # The others ended before the last.
    table = Table.joined(tables[::-1]).oldest_first()
    details = {each.id: each.alone() for each in old.episodes}
    replaces = msgspec.convert(index.get("replaces", []), list[str])
    return Slice(old.name, old.is_evaluation, table, details), replaces


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    episodes = [{**each, "id": f"{each['pid']}-{each['clock']}"} for each in old["episodes"]]
    return {**old, "whole": old, "episodes": episodes}


def _bring_up_to_date(episode: _OldEpisode, version: int) -> None:
    episode.steps_in_process = episode.env_steps
    episode.sums = episode.old_terms
    episode.formula = Formula(tuple(Term(name, name, 1.0) for name in episode.sums)).text
    if episode.capture and episode.runs_code:
        episode.kept_code = KeptCode(episode.format or version, episode.folders, episode.sources)


def _others(tally: _Tally, ending: Ending, kept: list[_OldEpisode], last: Episode) -> list[Table]:
    """Rows for the episodes of a tally that were not kept: one for each ending, with their mean."""
    endings = dict(tally.endings)
    for episode in kept:
        endings[labels.ending_of(episode)] = endings.get(labels.ending_of(episode), 0) - 1
    failures = endings.pop("failure", 0)
    kept = [each for each in kept if each.ending != "failure"]
    count = tally.count - len(kept)
    endings = {name: amount for name, amount in endings.items() if amount > 0}
    if sum(endings.values()) != count:
        endings = {_UNKNOWN_ENDING: count}
    tables = [_rows(last, "failure", {"failure": failures})] if failures > 0 else []
    if count <= 0:
        return tables
    terms = tuple(Term(source, name, 1.0) for source, name in tally.sums.term_names.items())
    formula = Formula(terms, tally.sums.constant)
    # A kept episode has only its terms, and not the numbers that they were made of.
    totals = formula.split(tally.total_return, tally.sums.values, tally.total_steps)
    sums = {
        name: (total - sum(each.sums.get(name, 0.0) for each in kept)) / count
        for name, total in totals.items()
        if total
    }
    rows = _rows(last, ending, endings)
    known: dict[str, Any] = {
        "episode_return": (tally.total_return - sum(each.score for each in kept)) / count,
        "formula": Formula(tuple(Term(name, name, 1.0) for name in sums)).text,
        "least_score": tally.least,
        "most_score": tally.most,
    }
    if tally.total_steps:
        known["steps"] = (tally.total_steps - sum(each.steps for each in kept)) / count
    if tally.successes is not None:
        known["success_once_share"] = (tally.successes - sum(e.had_success for e in kept)) / count
        known["success"] = rows.reason == "success" if tally.endings else None
    return [*tables, Table.made(len(rows), **{**vars(rows), **known, "sums": sums})]


def _rows(last: Episode, ending: Ending, counts: dict[str, int]) -> Table:
    """With no numbers yet, at the step of their slice's last episode."""
    facts = ("time", "clock", "steps_in_process", "env_step", "global_step", "after_step")
    return Table.made(
        len(counts),
        **{name: getattr(last, name) for name in facts},
        ending=ending,
        episode_return=None,
        id=[xxhash.xxh3_64_hexdigest(f"{last.id} {ending} {name}".encode()) for name in counts],
        count=list(counts.values()),
        reason=list(counts),
        steps=None,
    )
