"""The line that ends a monitored run."""

import itertools
import os
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from .._core import files, phrases
from .._transport.status import LOST, Fact

_MAX_NAMED = 8
_MAX_SEARCHED = 5000


class Counts(NamedTuple):
    delivered: Counter[str]  # by key
    missed: Counter[str]  # by reason
    kept: int  # in the outbox, for the next job


def summarize(
    counts: Counts, facts: Mapping[Fact, str], started: float, run: str, folder: str | None
) -> str:
    """`run` is "project/id", and `folder` is where an offline run has its videos."""
    count = counts.delivered.total()
    skipped = counts.missed.copy()
    lost = skipped.pop(LOST, 0)
    line = f"{phrases.count(count, 'video')} delivered"
    if count:
        line += f" ({_itemize(counts.delivered)})"
    if skipped.total():
        line += f"; {skipped.total()} skipped ({_itemize(skipped)})"
    if lost:
        line += f"; {lost} lost (see the warnings above)"
    if counts.kept:
        line += f"; {counts.kept} kept on disk, to be logged when the run is resumed"
    sentences = [f"{line}."]
    if counts.kept:
        sentences.append(how_to_send(run))
    elif not (count or counts.missed.total()):
        sentences.append(_why_none(facts, started))
    sentences += [facts[each] for each in (Fact.KEPT, Fact.MODEL_LEFT_OUT) if each in facts]
    if count and folder:
        sentences.append(f"The run is offline, so its videos are in {folder}")
    return " ".join(sentences)


def how_to_send(run: str) -> str:
    project, _, run_id = run.rpartition("/")
    options = ["--project", project] if project else []
    options += ["--id", run_id]
    return f"To send them without resuming, run `wandb-gym-bridge upload {shlex.join(options)}`."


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
    if facts.get(Fact.REPLAY):
        return facts[Fact.REPLAY]
    if Fact.RECORDER_MADE in facts:
        return (
            "A recorder was made, but its trigger never fired during the run. "
            "Try one that does, such as episode_trigger=lambda episode: episode % 10 == 0, "
            "or in SB3 record_video_trigger=lambda step: step % 10_000 == 0."
        )
    if Fact.SCRIPT_LOGS_VIDEOS in facts:  # as rsl_rl does, and `watch` would send them twice
        return "The script, or its logger, uploaded its videos itself."
    stray = _video_written_since(started)
    if stray:
        return (
            f"{stray} was written during the run, but by a process that the bridge did not reach "
            "or a writer that it does not know. To upload such files, "
            f"add: wandb_gym_bridge.watch({os.path.dirname(stray)!r})"
        )
    return (
        "No recorder was made for this run, and monitor_gym=True records nothing by itself. "
        "For an env from gymnasium.make, add: "
        'import gymnasium; env = gymnasium.make(env.spec, render_mode="rgb_array"); '
        'env = gymnasium.wrappers.RecordVideo(env, "videos")'
    )


def _why_no_image(kind: str) -> str:
    if "tensor" in kind.lower():
        return "The env's render() gave a tensor, not a numpy array. Return frame.cpu().numpy()."
    return (
        f"The env's render() gave {kind}, not an image. Make it return a numpy array. "
        "If the env writes videos itself, as Isaac Lab 3 does, use wandb_gym_bridge.watch(folder)."
    )


def _video_written_since(started: float) -> str | None:
    for entry in itertools.islice(files.walk(os.curdir), _MAX_SEARCHED):
        if files.is_video(entry) and entry.is_file() and entry.stat().st_mtime >= started:
            return entry.path
    return None
