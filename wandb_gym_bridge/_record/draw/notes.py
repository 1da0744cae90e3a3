"""What a video's strip and its caption say of the episode."""

from ..trace import Trace

_HUGE_REWARD = 1e6


def title(trace: Trace) -> list[str]:
    """The strip's lines, as a file that is pasted into a chat has no caption."""
    outcome = trace.outcome or (trace.cause if trace.ending == "whole" else "cut short")
    if trace.ending == "failure":
        outcome = trace.cause
    score = "" if trace.episode_return is None else f"return {trace.episode_return:.6g}"
    lines = [(trace.name,), (trace.step_label,), (score, outcome), (trace.note,)]
    return [text for line in lines if (text := ", ".join(filter(None, line)))]


def caption_notes(trace: Trace, first: int, last: int) -> list[str]:
    notes = [trace.step_label] if trace.global_step is None else []  # else the caption has it
    notes.append(f"{trace.steps} step{'s' * (trace.steps != 1)}")
    notes += [f"then {trace.cause}" if trace.ending == "failure" else trace.outcome, trace.note]
    if (first, last) != (0, trace.steps) and trace.episode is not None:
        notes.append(f"showing steps {first}-{last}")
    if max(map(abs, trace.rewards), default=0) >= _HUGE_REWARD:  # as when a simulator diverges
        notes.append(f"rewards from {min(trace.rewards):.3g} to {max(trace.rewards):.3g}")
    if trace.share < 1:
        notes.append(f"{max(1, int(100 * trace.share))}% of episodes recorded")
    return list(filter(None, notes))
