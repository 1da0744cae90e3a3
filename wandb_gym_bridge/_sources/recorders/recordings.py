"""Clips that are being recorded."""

from __future__ import annotations

import contextlib
import enum
import importlib
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ..._core import files, process_state, settings
from ..._core.clip import Clip, clock, new_id
from ..._core.guard import guarded, retried_later, warn
from ..._media.arrays import is_array
from ..._transport import phase, publishing, routing, status
from . import advice, frame_checks, registry
from .adapters import Adapter
from .clip_episode import ClipEpisode
from .enlarging import is_tiny

if TYPE_CHECKING:
    from .stream import FrameStream

STEP_WAIT_SECONDS = 5.0
FOLLOW = "follow a recorder"
by_writer = process_state.part(dict[int, "Recording"])  # by the writer's id


class Phase(enum.Enum):
    RECORDING = enum.auto()
    STOPPING = enum.auto()
    STAGED = enum.auto()  # its file is safe, but the step that ended it may still be scored
    DONE = enum.auto()  # sent, or given up. The recorder may not have stopped yet.


def existing(writer: Any) -> Recording | None:
    return by_writer().get(id(writer))


def find(adapter: Adapter, writer: Any) -> Recording | None:
    """Opens it if need be. None if the writer is idle or a copy."""
    with guarded(FOLLOW):
        if adapter.is_recording(writer):
            if not (existing(writer) or registry.know(writer).is_copy):
                recording = Recording(adapter, writer)
                by_writer()[id(writer)] = recording
                recording.belongs_to(writer)
            return existing(writer)
    return None


def listed_frames(writer: Any) -> list[Any]:
    """The frames that a writer holds. It holds none when it streams, or before gym 0.26."""
    frames = getattr(writer, "recorded_frames", None)
    return frames if isinstance(frames, list) else []


def finish_streams() -> None:
    for recording in list(by_writer().values()):
        if recording.stream is not None:
            recording.finish()


def _import_encoders() -> None:
    from ..._media import ffmpeg, writer  # noqa: F401

    with retried_later():
        ffmpeg.path()
        if "moviepy" in sys.modules:
            importlib.import_module("moviepy.video.io.ImageSequenceClip")


class Recording:
    def __init__(self, adapter: Adapter, writer: Any) -> None:
        self.adapter = adapter
        self.path = adapter.path(writer)
        self.phase = Phase.RECORDING
        self.episode = ClipEpisode()
        self.frames = 0
        self.is_cut_off = False  # by `close` or the run's end
        self.stream: FrameStream | None = None
        self._id = new_id()
        self._writer_id = id(writer)
        self._began = routing.now()  # first, as a worker learns the settings with it
        self._settings = settings.current()
        self._may_stream = self._settings.stream and advice.may_stream(type(writer))
        self._known = registry.know(writer)
        self._known.finished_early = False
        self._writer = weakref.ref(writer)  # so that a dropped env frees its frames
        self._wrapper: Callable[[], Any] = lambda: None
        self._first_step: int | None = None
        self._ended = clock()  # at its latest frame, as some recorders save only at the next reset
        self._is_evaluation = False
        self._frames_at_stop: Any = None
        self._staged: publishing.Staged | None = None
        self._lock = threading.RLock()
        self._depth = 0  # of `held`
        self._picture = frame_checks.PictureCheck()
        if routing.parent():  # a thread of ours may finish the clip, and it must import nothing
            _import_encoders()

    def belongs_to(self, wrapper: Any) -> None:
        """Called when the clip has its first frame. A bare `VideoRecorder` has no steps."""
        self._known = registry.know(wrapper)
        if hasattr(type(wrapper), self.adapter.step):
            self._wrapper = weakref.ref(wrapper)
            self._first_step = max(wrapper.step_id, 0)
            is_fresh = self._known.reset_at == wrapper.step_id
            self.episode.seen_from_reset = is_fresh or self.adapter.starts_at_reset(wrapper)
        status.opened(self._id, status.PendingClip(self.path, self._known.origin, self.finish))
        status.note(status.Fact.RECORDER_MADE)  # perhaps before our import

    @property
    def target(self) -> routing.Target | None:
        return routing.target_for(self._known.origin)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other threads from finishing the clip, and delays its sending.

        A recorder can stop in the middle of `step`, before that step's reward is known.
        """
        with self._lock:
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if not self._depth and self.phase is not Phase.RECORDING:
                    with guarded("deliver", self.path):
                        self._settle()

    def captured(self, writer: Any) -> None:
        """After the recorder has taken a frame."""
        held = getattr(writer, "recorded_frames", None)
        self.frames = self.frames + 1 if held is None else len(held)
        self._ended = clock()
        if self.frames <= 2:  # the first is that of the reset, which an earlier phase may have made
            self._is_evaluation = phase.is_evaluation()
        frames = listed_frames(writer)
        if not frames:  # the frame is in our stream, or with the recorder of gym before 0.26
            holder = writer if self.stream is None else self.stream
            self._picture.add(vars(holder).get("last_frame"))
            return
        self._picture.add(frames[-1])
        if is_array(frames[-1]):
            # Most recorders keep the env's own array, into which it may paint its next frame.
            frames[-1] = frames[-1].copy(order="K")
        self._drop_stream()  # the list is new: the recorder, or the script, began again
        if self._may_stream:
            self._start_stream(writer, frames)
        else:
            advice.check_memory(self.path, frames)

    def begin_stop(self, writer: Any) -> None:
        if self._is_owed():
            self._frames_at_stop = vars(writer).get("recorded_frames")
            if self._frames_at_stop is not None:
                self.frames = len(self._frames_at_stop)
            self.phase = Phase.STOPPING
        path = self.adapter.path(writer)  # SB3 renames in mid-clip
        if files.PREFIX not in path:
            self.path = path

    def collect(self, file: str | None, substitute: str | None = None) -> None:
        """Copy the finished file at once, as the next clip may have its name. None: it is lost."""
        if not self._is_owed():
            return
        staged = None
        if file:
            origin = self._known.origin
            staged = publishing.stage(self._clip(), origin, file=file, substitute=substitute)
        if not self._is_owed():  # a signal's handler has seen to it meanwhile
            return
        self._staged = staged
        self.phase = Phase.STAGED
        if staged:
            self._picture.warn_if_blank(self.path)
        elif not file:
            status.count(self.target)

    def save_stream(self) -> None:
        file = None if self.stream is None else self.stream.finish()
        self.collect(file)
        with guarded("save", self.path), contextlib.suppress(FileNotFoundError):
            if file:
                files.replace(file, self.path)
        self._drop_stream()

    def release(self) -> None:
        """The recorder has stopped, so whatever it records next is another recording."""
        if self.phase is not Phase.STAGED:
            self.phase = Phase.DONE
        self._drop_stream()
        if by_writer().get(self._writer_id) is self:
            del by_writer()[self._writer_id]

    def finish(self, writer: Any = None) -> None:
        """End the clip before the recorder would. The recorder's errors are then ours."""
        writer = self._writer() if writer is None else writer
        while not self._lock.acquire(timeout=STEP_WAIT_SECONDS):
            if self.phase is Phase.RECORDING:  # encoding may take long, but a step may not
                warn(
                    f"{self.path} is lost: its env was stuck in a step when the run ended. "
                    "Stop stepping the env before you finish the run.",
                    topic="stuck env",
                )
                self.collect(None)
                self._send()
                return
        try:
            with guarded("finish", self.path) as attempt:
                self._end_now(writer)
            if attempt.failed:
                self.collect(None)
            self._send()
        finally:
            self._lock.release()

    def _start_stream(self, writer: Any, frames: list[Any]) -> None:
        cure = "The recorder keeps its frames and encodes them its own way."
        with guarded("stream", self.path, cure) as attempt:
            from .stream import FrameStream

            stream = FrameStream(
                frames, self.path, writer.frames_per_sec, self._settings.max_height
            )
            self.stream = stream
            writer.recorded_frames = stream
        self._may_stream = not attempt.failed

    def _is_owed(self) -> bool:
        return self.phase in (Phase.RECORDING, Phase.STOPPING)

    def _end_now(self, writer: Any) -> None:
        if self.phase is Phase.RECORDING:
            self.is_cut_off = True
        if writer is None or not self._is_owed():
            return
        frames = listed_frames(writer)
        # A signal's handler has interrupted the recorder, which must not be changed under it.
        if self._depth and hasattr(writer, "recorded_frames"):
            self._encode_ourselves(writer)
        elif frames and frame_checks.moviepy_refuses(frames):
            frame_checks.check_for_moviepy(self.path, frames)
            self.collect(None)
        elif self.adapter.is_recording(writer):
            self.adapter.finish(writer, self._wrapper())
            registry.know(writer).finished_early = True

    def _encode_ourselves(self, writer: Any) -> None:
        frames = writer.recorded_frames if self._frames_at_stop is None else self._frames_at_stop
        if self.stream is not None:
            self.save_stream()
        elif frames:
            from ..._media.writer import VideoWriter

            folder = os.path.dirname(self.path)
            fps = writer.frames_per_sec
            with VideoWriter(folder, self.path, fps, None, enlarge=is_tiny(frames[0])) as video:
                for frame in list(frames):
                    video.add(frame)
                file = video.finish()
                self.collect(file)
                files.replace(file, self.path)

    def _settle(self) -> None:
        writer = self._writer()
        is_recording = writer is not None and self.adapter.is_recording(writer)
        if self.phase is Phase.STOPPING:  # an exception cut the stop short
            if is_recording:
                self.phase = Phase.RECORDING
                self._frames_at_stop = None
                return
            self._encode_ourselves(writer)
        self._send()
        if not is_recording:
            self.release()

    def _send(self) -> None:
        staged = self._staged
        if staged:
            is_stub = self.is_cut_off and self.frames == 1
            staged.send(stub=is_stub, **self.episode.results())
        self.phase = Phase.DONE
        self._staged = None
        self._frames_at_stop = None
        status.closed(self._id)

    def _drop_stream(self) -> None:
        stream = self.stream
        self.stream = None
        if stream is not None:
            stream.discard()

    def _clip(self) -> Clip:
        known: dict[str, Any] = {"env_index": self._known.env_index, "ended": self._ended}
        if self._is_evaluation:  # else its file's name may say so
            known["evaluation"] = True
        wrapper = self._wrapper()
        if wrapper is not None and self._first_step is not None:
            # Not from the name, which SB3 gives in advance and sometimes to the wrong clip.
            last = min(max(wrapper.step_id, 0), self._first_step + self.frames - 1)
            known["first_step"] = int(self._first_step)
            known["last_step"] = int(last)
            known["prefix"] = str(wrapper.name_prefix)
        return Clip.named(self.path, id=self._id, began=self._began, **known)
