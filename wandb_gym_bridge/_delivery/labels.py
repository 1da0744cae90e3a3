"""A clip's key and caption, and which of a run's keys are the script's."""

import dataclasses
import hashlib
import itertools
import os
import re
from collections.abc import Container, Iterable
from pathlib import PurePath
from typing import Any, NamedTuple

from .._core import phrases, settings, training_step
from .._core.clip import Clip, words_in
from .._transport.outbox import Entry
from .._wandb import internals
from .definitions import Definitions

MAX_KEY_BYTES = 120  # the key becomes part of a file name

_CURVE = re.compile(r"(eval/)?episodes/([^/]+/)?(return$|length$|success$|terms/|endings/)")
_DETAIL = re.compile(r"(eval/)?episodes/([^/]+/)?(terms|endings)/")
_LEGACY_MONITOR = re.compile(r"(?<=.)video\.\d+(?=\.)")
# Windows forbids the first seven, and wandb 0.19 takes brackets for a glob.
_UNSAFE = re.compile(r'[\\:*?"<>|\[\]\x00-\x1f]')
_WINDOWS_DEVICE = re.compile(r"(?<![^/])(con|prn|aux|nul|com\d|lpt\d)(?=[./]|$)", re.IGNORECASE)
MAX_PER_KEY = 8  # in one row: videos, videos_2, ... videos_8, and then the list videos_more


def key_for(clip: Clip, template: str | None) -> str:
    key = _plain_key(clip, template) if clip.key is None else safe_key(clip.key)
    return ranked(key, clip.rank) if clip.rank else key


def _plain_key(clip: Clip, template: str | None) -> str:
    path = PurePath(clip.path)
    evaluation = is_evaluation(clip)
    if template is not None:
        key = template.format(
            phase="eval" if evaluation else "train",
            folder=path.parent.name,
            prefix=clip.prefix,
            name=path.stem,
            worker="main" if clip.worker is None else clip.worker,
            episode="" if clip.episode is None else clip.episode,
        )
        return safe_key(key)
    legacy = _LEGACY_MONITOR.search(path.name)
    if legacy:  # wandb's own key for gym's `Monitor`
        return legacy.group()
    return "eval/videos" if evaluation else "videos"


def is_key_per_clip() -> bool:
    """Then the settings that compare the clips of one key do nothing."""
    return any(field in (settings.current().key or "") for field in ("{name}", "{episode}"))


def ranked(key: str, rank: str) -> str:
    return f"{key}/{rank}"


def is_evaluation(clip: Clip) -> bool:
    if clip.evaluation is not None:
        return clip.evaluation
    words = words_in(f"{folder_of(clip)} {clip.prefix} {_given_name(clip)}")
    return bool(words & {"eval", "evaluation"})


def _given_name(clip: Clip) -> str:
    """A script that starts a recording by hand names it, without the recorder's prefix."""
    return PurePath(clip.path).stem if clip.source == "recorder" else ""


def folder_of(clip: Clip) -> str:
    """Its folders below the working directory, or else its last one. Those above say nothing."""
    folder = PurePath(clip.path).parent
    try:
        working = PurePath(os.getcwd())
    except FileNotFoundError:  # it was removed under the script
        return folder.name
    return folder.relative_to(working).as_posix() if working in folder.parents else folder.name


def safe_key(key: str) -> str:
    """A key that can serve as a relative path anywhere, and is none of wandb's `_` keys."""
    segments = (part.strip(" .") for part in _UNSAFE.sub("_", _printable(key)).split("/"))
    key = "/".join(filter(None, segments)).lstrip("_/ .") or "videos"
    key = _WINDOWS_DEVICE.sub(r"\1_", key)
    encoded = key.encode()
    if len(encoded) <= MAX_KEY_BYTES:
        return key
    digest = hashlib.sha256(encoded).hexdigest()[:8]
    return f"{encoded[: MAX_KEY_BYTES - 9].decode(errors='ignore')}-{digest}"


def caption_for(clip: Clip, *, with_folder: bool = False) -> str:
    parts = [PurePath(clip.path).name]
    places = []
    if clip.episode is not None and clip.source == "elsewhere":  # it has no file's name to go by
        parts.append(phrases.episode(clip.episode, clip.env_index, clip.worker, clip.process_rank))
    else:
        parts.append(_position(clip))
        indices = {"rank": clip.process_rank, "worker": clip.worker, "env": clip.env_index}
        places = [f"{name} {index}" for name, index in indices.items() if index is not None]
    parts.append(_step(clip))
    outcome = phrases.outcome(clip.success)
    if clip.frames is not None and not (clip.note or outcome):  # beside those, it only puzzles
        parts.append(phrases.count(clip.frames, "frame"))
    if clip.cut_short:
        parts.append("cut short")
    parts += [outcome, clip.note, *places]
    if with_folder and clip.worker is None and clip.env_index is None:
        parts.append(f"folder {folder_of(clip)}")
    if clip.episode_return is not None:
        parts.append(f"return {phrases.number(clip.episode_return)}")
    parts.append(phrases.agent_return(clip.agent_return))
    return _printable(phrases.joined(parts))


def _position(clip: Clip) -> str:
    """By the recorder's own count."""
    if clip.episode is not None:
        return f"episode {clip.episode}"
    if clip.first_step is None:
        return ""
    if clip.last_step is None:
        return f"from step {clip.first_step}"
    return f"steps {clip.first_step}-{clip.last_step}"


def _step(clip: Clip) -> str:
    if clip.path == f"eval-{clip.global_step}.mp4":  # an evaluation video of ours is named for it
        return ""
    label = phrases.step(clip.global_step, clip.after_step, clip.env_step)
    if label and clip.after_step is None and clip.global_step is None and clip.ended is not None:
        return f"{label} (training step not yet known)"
    return label


def _printable(text: str) -> str:
    """A file name need not be valid Unicode, but what wandb sends must be."""
    return text.encode(errors="replace").decode()


class Upload(NamedTuple):
    """A clip whose file wandb has."""

    key: str
    name: str  # the key as the last line gives it
    video: Any
    entry: Entry
    shows_folder: bool  # in its caption

    def update_step(self, is_last_row: bool) -> None:
        """As it joins a row, which may be the one that gives its step."""
        clip = training_step.with_step(self.entry.clip)
        self.entry.clip = dataclasses.replace(clip, ended=None) if is_last_row else clip
        caption = caption_for(self.entry.clip, with_folder=self.shows_folder)
        internals.set_caption(self.video, caption)


class Place(NamedTuple):
    """Where in a row a clip goes."""

    name: str
    is_list: bool


class Keys:
    def __init__(self, run: Any, definitions: Definitions) -> None:
        self.scripts: set[str] = set()
        self.had_videos = False  # from an earlier job
        self._run = run
        self._definitions = definitions
        self._curves: set[str] = set()
        self._without_summary: set[str] = set()
        self._newest: dict[str, Upload] = {}

    def follow_summary(self, summary: dict[str, Any]) -> None:
        """Of what was logged before we came, videos and curves are most likely ours."""
        for key, value in summary.items():
            if isinstance(value, dict) and value.get("_type") in ("video-file", "videos"):
                self.had_videos = True
            elif not _CURVE.match(key):
                self.scripts.add(key)

    def admit_curves(self, keys: Iterable[str]) -> None:
        """Before they are logged, so that they never crowd the script's keys out of the summary."""
        for key in sorted(set(keys) - self._curves - self.scripts):
            self._curves.add(key)
            internals.print_one_more_key(self._run)
            theirs = self._definitions.of(key)  # which wandb no longer applies once we define it
            if _DETAIL.match(key) and not theirs.has_summary:
                self._without_summary.add(key)
                self._run.define_metric(
                    key, theirs.step_metric, theirs.step_sync, theirs.hidden, summary="none"
                )

    def drop_details(self) -> None:
        """From the summary. wandb leaves out only what comes through a row."""
        for key in self._without_summary - self.scripts:
            del self._run.summary[key]

    def place(self, key: str, taken: Container[str] = ()) -> Place:
        """For a clip in a row that has the names `taken`."""
        gallery = settings.current().gallery
        numbered = [key, *(f"{key}_{n}" for n in range(2, MAX_PER_KEY + 1))]
        free = [n for n in numbered if n not in self.scripts and (gallery or n not in taken)]
        more = itertools.chain([f"{key}_more"], (f"{key}_more_{n}" for n in itertools.count(2)))
        name = free[0] if free else next(n for n in more if n not in self.scripts)
        if key in self.scripts:
            settings.hint(
                f"Your script uses the key {key!r}, so videos go under {name!r}. "
                "To choose their key, call wandb_gym_bridge.configure(key=...), or change the "
                "key that you give log_video.",
                topic="key in use",
            )
        return Place(name, is_list=gallery or not free)

    def value(self, name: str, uploads: list[Upload], as_list: bool) -> Any:
        videos = [upload.video for upload in uploads]
        return internals.as_list(self._run, videos, name) if as_list else videos[0]

    def show(self, upload: Upload) -> None:
        """Put the key's newest clip in the summary."""
        rivals = upload, self._newest.get(upload.key, upload)
        upload = max(rivals, key=lambda each: each.entry.path.name)
        self._newest[upload.key] = upload
        name, as_list = self.place(upload.key)
        self._run.summary[name] = self.value(name, [upload], as_list)

    def restore_summary(self, committed: Iterable[list[Upload]]) -> None:
        """A row that is committed puts its own values in the summary, which may be older."""
        shown: dict[str, Upload] = {}
        for uploads in committed:
            shown.setdefault(uploads[-1].key, uploads[-1])
        for key, upload in shown.items():
            if upload is not self._newest[key]:
                self.show(self._newest[key])
