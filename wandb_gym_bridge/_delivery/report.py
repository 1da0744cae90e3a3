"""The line that ends a monitored run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from .._outlet import Fact

_MAX_NAMED = 8


@dataclass
class Tally:
    delivered: Counter[str] = field(default_factory=Counter)  # by key
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    lost: int = 0


def summarize(tally: Tally, facts: Mapping[Fact, str]) -> str:
    count = tally.delivered.total()
    line = f"{count} video{'s' * (count != 1)} delivered"
    if count:
        line += f" ({_itemize(tally.delivered)})"
    if tally.skipped.total():
        line += f"; {tally.skipped.total()} skipped ({_itemize(tally.skipped)})"
    if tally.lost:
        line += f"; {tally.lost} lost (see the warnings above)"
    if count or tally.skipped.total() or tally.lost:
        return f"{line}."
    return f"{line}. {_why_none(facts)}"


def _itemize(counts: Counter[str]) -> str:
    items = [f"{name}: {count}" for name, count in counts.items() if count]
    if len(items) > _MAX_NAMED:
        items[_MAX_NAMED:] = [f"and {len(items) - _MAX_NAMED} more"]
    return ", ".join(items)


def _why_none(facts: Mapping[Fact, str]) -> str:
    if Fact.CANNOT_RENDER in facts:
        return (
            "The env has no usable render_mode, so it gave no images. "
            'Make it with gym.make(..., render_mode="rgb_array").'
        )
    if Fact.UNSUPPORTED in facts:
        return facts[Fact.UNSUPPORTED]
    if Fact.RLLIB_CALLBACK in facts:
        return (
            "No episode that VideoCallback recorded came to its end. "
            "Check its every_n_iterations and indices, or give the env a TimeLimit."
        )
    if Fact.FOLDER_WATCHED in facts:
        return (
            f"No new mp4 appeared under {facts[Fact.FOLDER_WATCHED]}. "
            "Check that the program records, and that it writes there."
        )
    if Fact.RECORDER_MADE in facts:
        return (
            "A recorder was made, but its trigger never fired during the run. "
            "Try one that does, such as episode_trigger=lambda episode: episode % 10 == 0."
        )
    return (
        "No recorder was made, and monitor_gym=True records nothing by itself. Add: "
        'env = gymnasium.wrappers.RecordVideo(env, "videos")'
    )
