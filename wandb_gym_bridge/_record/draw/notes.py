"""What a video's strip says of the episode, and what only rendering can add to its caption."""

from ..._core import phrases
from ..episodes import labels
from ..traces.setups import FrameSetup
from ..traces.trace import Trace

_HUGE_REWARD = 1e6
_FROZEN_FRAMES = 5  # fewer alike prove nothing


def title(trace: Trace) -> list[str]:
    """The strip's lines, as a file that is pasted into a chat has no caption."""
    result = [labels.how_it_ended(trace)]
    if trace.episode_return is not None:
        result.insert(0, f"return {phrases.number(trace.episode_return)}")
    lines = [trace.name, trace.step_label, phrases.joined(result), trace.note]
    return [line for line in lines if line]


def caption_notes(trace: Trace, first: int, last: int) -> list[str]:
    notes = [trace.note] if trace.note else []
    start = 1 if trace.capture == "poses" else 0  # a batch keeps no pose before the first step
    if (first > start or last != trace.steps) and trace.episode is not None:
        notes.append(f"showing steps {first}-{last}" if first < last else f"showing step {last}")
    if isinstance(trace.setup, FrameSetup) and trace.setup.stride > 1 and first < last:
        notes.append(f"one frame for every {trace.setup.stride} steps")
    if max(map(abs, trace.rewards), default=0) >= _HUGE_REWARD:  # as when a simulator diverges
        notes.append(f"rewards from {min(trace.rewards):.3g} to {max(trace.rewards):.3g}")
    return notes


def frozen_warning(trace: Trace, indexes: list[int]) -> str:
    """For a video in which those states all look alike. Empty if that is no surprise."""
    if len(indexes) < _FROZEN_FRAMES or not trace.moves_among(indexes):
        return ""
    return (
        f"A video of {trace.name} never moves, though its observations do, and its caption says "
        "so. Check that its picture shows what the agent changes."
    )
