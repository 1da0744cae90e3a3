"""Clips that are being recorded. Kept here, as wrappers forward unknown attributes inward."""

from __future__ import annotations

import contextlib
import dataclasses
import threading
import uuid
import weakref
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from ... import _outlet, _patching, _settings
from ..._clip import Clip, Origin
from ..._guard import guarded, warn
from .episode import Episode
from .shapes import Shape

if TYPE_CHECKING:
    from .stream import FrameStream

HINT_BYTES = 500_000_000
STEP_WAIT_SECONDS = 5.0

# By id, because a subclass may be unhashable.
_takes: dict[int, Take] = {}
_origins: dict[int, tuple[weakref.ref[Any], Origin]] = {}
finished_early: set[int] = set()


def origin_of(recorder: Any) -> Origin:
    """Where we first saw it."""
    key = id(recorder)
    if key not in _origins:
        forget = _origins.pop  # module globals may be gone when the callback runs
        _origins[key] = weakref.ref(recorder, lambda _: forget(key, None)), Origin.here()
    return _origins[key][1]


def existing(writer: Any) -> Take | None:
    return _takes.get(id(writer))


def find(shape: Shape, writer: Any) -> Take | None:
    """The writer's take, opened if need be. None if it is idle, or the bridge is off."""
    if not (_patching.active and shape.is_recording(writer)):
        return None
    if take := existing(writer):
        return take
    began = _outlet.current().now()  # first, as a worker learns the settings with it
    if _settings.current().disabled:
        return None
    finished_early.discard(id(writer))
    take = _takes[id(writer)] = Take(shape, writer, began)
    return take


def open_takes() -> list[Take]:
    return list(_takes.values())


def finish_where(due: Callable[[Take], bool]) -> None:
    for take in open_takes():
        if due(take):
            take.finish()


def forget_all() -> None:
    _takes.clear()


def read_clip(path: str, origin: Origin, began: int, **known: Any) -> Clip | None:
    """Load what a recorder just wrote, or warn and count it as lost."""
    with guarded("read", path, "Check that the disk has room, and that nothing moves the file."):
        return Clip.read(path, origin=origin, began=began, **known)
    _outlet.current().lose(origin)
    return None


class Take:
    def __init__(self, shape: Shape, writer: Any, began: int) -> None:
        self.shape = shape
        self.began = began
        self.path = shape.path(writer)
        self.origin = origin_of(writer)
        self.episode = Episode()
        self.frames = 0
        self.stream: FrameStream | None = None
        self.stopping = False
        self.stopped = False
        self._key = id(writer)
        self._writer = weakref.ref(writer)  # so that a dropped env frees its frames
        self._wrapper: Callable[[], Any] = lambda: None
        self._first_step: int | None = None
        self._settings = _settings.current()
        self._may_stream = self._settings.stream
        self._lock = threading.RLock()
        self._depth = 0
        self._clip: Clip | None = None
        self._token = uuid.uuid4().hex
        _outlet.current().opened(self._token, self.path)

    def belongs_to(self, wrapper: Any) -> None:
        """Called when the clip has its first frame."""
        self._wrapper = weakref.ref(wrapper)
        self.origin = origin_of(wrapper)
        self._first_step = max(wrapper.step_id, 0)
        self.episode.seen_from_reset = self.shape.starts_at_reset(wrapper)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Keeps other threads from finishing the clip, and delays its delivery.

        A recorder can stop in the middle of `step`, before that step's reward is known.
        """
        with self._lock:
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                if self.stopped and not self._depth and self._token:
                    with guarded("deliver", self.path):
                        self._hand_over()

    def captured(self, writer: Any) -> None:
        frames = getattr(writer, "recorded_frames", None)
        self.frames = self.frames + 1 if frames is None else len(frames)
        if frames is self.stream or not isinstance(frames, list) or not frames:
            return
        self.drop_stream()  # the list is new: the recorder, or the script, began again
        if self._may_stream:
            self._start_stream(writer, frames)
        elif self.frames * getattr(frames[-1], "nbytes", 0) > HINT_BYTES:
            _settings.hint(
                f"The recording of {self.path} holds over {HINT_BYTES // 10**6} MB of frames. "
                "wandb_gym_bridge.configure(stream=True) encodes them as they come.",
                topic="memory",
            )

    def drop_stream(self) -> None:
        if self.stream is not None:
            self.stream.discard()
            self.stream = None

    def collect(self, path: str) -> None:
        """Read the file at once: the next clip may have the same name."""
        self.path = path
        self._clip = read_clip(path, self.origin, self.began, **self._position())

    def close(self) -> None:
        self.stopped = True
        self.drop_stream()
        if _takes.get(self._key) is self:
            del _takes[self._key]

    def finish(self, writer: Any = None) -> None:
        """End the clip before the recorder would. The recorder's errors are then ours."""
        writer = self._writer() if writer is None else writer
        while not self._lock.acquire(timeout=STEP_WAIT_SECONDS):
            if not self.stopping:  # encoding may take long, but a step may not
                warn(
                    f"{self.path} is lost: its env was stuck in a step when the run ended. "
                    "Stop stepping the env before you finish the run.",
                    topic="stuck env",
                )
                self._give_up()
                return
        try:
            with self.held(), guarded("finish", self.path) as attempt:
                if writer is not None and not self.stopped and self.shape.is_recording(writer):
                    self.shape.finish(writer, self._wrapper())
                    finished_early.add(self._key)
                self.close()
            if attempt.failed:
                self._give_up()
        finally:
            self._lock.release()

    def _give_up(self) -> None:
        _takes.pop(self._key, None)
        token, self._token = self._token, ""
        _outlet.current().lose(self.origin)
        _outlet.current().closed(token)

    def _start_stream(self, writer: Any, frames: list[Any]) -> None:
        cure = "The recorder keeps its frames and encodes them its own way."
        with guarded("stream", self.path, cure) as attempt:
            from .stream import FrameStream

            fps, max_height = writer.frames_per_sec, self._settings.max_height
            self.stream = writer.recorded_frames = FrameStream(frames, self.path, fps, max_height)
        self._may_stream = not attempt.failed

    def _position(self) -> dict[str, Any]:
        wrapper = self._wrapper()
        if wrapper is None or self._first_step is None:
            return {}
        # Not from the name, which SB3 gives in advance and sometimes to the wrong clip.
        last_step = min(max(wrapper.step_id, 0), self._first_step + self.frames - 1)
        return {
            "prefix": str(wrapper.name_prefix),
            "first_step": int(self._first_step),
            "last_step": int(last_step),
        }

    def _hand_over(self) -> None:
        token, self._token = self._token, ""
        clip, self._clip = self._clip, None
        outlet = _outlet.current()
        if clip:
            episode_return = self.episode.return_of_clip(self.frames)
            outlet.deliver(dataclasses.replace(clip, episode_return=episode_return))
        outlet.closed(token)
