"""The line that ends a monitored run."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Mapping

from .._core import files
from .._transport.status import LOST, Fact

_MAX_NAMED = 8
_MAX_SEARCHED = 5000


def summarize(
    delivered: Counter[str], missed: Counter[str], facts: Mapping[Fact, str], started: float
) -> str:
    """`delivered` is by key, and `missed` by reason."""
    count, skipped = delivered.total(), missed.copy()
    lost = skipped.pop(LOST, 0)
    line = f"{count} video{'s' * (count != 1)} delivered"
    if count:
        line += f" ({_itemize(delivered)})"
    if skipped.total():
        line += f"; {skipped.total()} skipped ({_itemize(skipped)})"
    if lost:
        line += f"; {lost} lost (see the warnings above)"
    return f"{line}." if count or missed.total() else f"{line}. {_why_none(facts, started)}"


def _itemize(counts: Counter[str]) -> str:
    items = [f"{name}: {count}" for name, count in counts.items() if count]
    if len(items) > _MAX_NAMED:
        items[_MAX_NAMED:] = [f"and {len(items) - _MAX_NAMED} more"]
    return ", ".join(items)


def _why_none(facts: Mapping[Fact, str], started: float) -> str:
    if Fact.NO_IMAGE in facts:
        return _why_no_image(facts[Fact.NO_IMAGE])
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
    if Fact.REPLAY in facts:
        return (
            "No episode was taped. Switch record on before the env is made, make it with "
            'gymnasium.make, and give make_vec vectorization_mode="sync" or "async".'
        )
    if Fact.RECORDER_MADE in facts:
        return (
            "A recorder was made, but its trigger never fired during the run. "
            "Try one that does, such as episode_trigger=lambda episode: episode % 10 == 0."
        )
    if stray := _video_written_since(started):
        return (
            f"{stray} was written during the run, but by a process that the bridge did not reach "
            "or a writer that it does not know. Start the script with `wandb-gym-bridge run`, "
            f"or add: wandb_gym_bridge.watch({os.path.dirname(stray)!r})"
        )
    return (
        "No recorder was made, and monitor_gym=True records nothing by itself. Add: "
        'import gymnasium; env = gymnasium.make(env.spec, render_mode="rgb_array"); '
        'env = gymnasium.wrappers.RecordVideo(env, "videos")'
    )


def _why_no_image(kind: str) -> str:
    if "tensor" in kind.lower():
        return "The env's render() gave a tensor, not a numpy array. Return frame.cpu().numpy()."
    return f"The env's render() gave {kind}, not an image. Make it return a numpy array."


def _video_written_since(started: float) -> str | None:
    for entry in itertools.islice(files.walk(os.curdir), _MAX_SEARCHED):
        if files.is_video(entry) and entry.is_file() and entry.stat().st_mtime >= started:
            return entry.path
    return None
