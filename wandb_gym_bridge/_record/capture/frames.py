"""Films a named env: its own `render` is called during training, as a recorder would call it."""

import functools
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from ..._core import process_state, settings
from ..._media import ffmpeg
from ..._media.frames import FrameConverter
from ..._media.one_colour import OneColour
from ..._media.sizes import at_least_min_width
from ..._media.writer import SEEKABLE, VideoWriter
from ..apis.generic import Api
from ..episodes.episode import Series
from ..filming import frame_store
from ..filming.budget import Allowance, budget
from ..filming.frame_store import StoredFrame
from ..filming.renderer import NoPicture, Renderer
from ..traces.observations import checksum
from ..traces.setups import FrameSetup, FrameState
from ..traces.trace import Trace, Undrawable
from .attributes import Attributes
from .base import Capture, NoCapture, Planned
from .lookaheads import Lookaheads

NOT_FILMED = (
    "It was not filmed, as record_budget limits the time for that. With --record-budget 100, or "
    "configure(record_budget=100), every episode is."
)
MAX_VIDEO_BYTES = 8_000_000
_FRAME_BYTES = 400  # of memory, for one that is on disk
_DISK_FOR_MEMORY = 32  # the bytes of frames on disk that count as one of a trace's

_refusals = process_state.part(dict[str, str], per_run=True)  # by the env's name


class Frames(Capture):
    """A step that is not filmed has None for its state."""

    name = "frames"
    calls_env = True

    def __init__(self, api: Api, env: Any) -> None:
        super().__init__(api)
        self._renderer = Renderer.for_training(api, env)
        self._attributes = Attributes(type(env), ())
        ffmpeg.path()  # which imports modules, as our threads must not
        # Of the episode under way.
        self._series: Series = ("", False)
        self._thread = 0  # that steps the env
        self._allowance: Allowance | None = None
        self._convert = FrameConverter("")
        self._lookaheads = Lookaheads()
        self._step = -1

    def begin(self, env: Any, trace: Trace) -> bool:
        if trace.name in _refusals():
            raise NoCapture(_refusals()[trace.name])
        self._series = trace.series
        self._thread = threading.get_ident()
        self._convert = FrameConverter(trace.name)
        self._lookaheads = Lookaheads()
        self._step = -1
        trace.steps_per_second = self.api.steps_per_second(env)
        self._allowance = budget().allow(trace.series, self)
        if self._allowance is None:
            trace.no_picture = NOT_FILMED
        return self._allowance is not None

    def before_step(self, env: Any, trace: Trace) -> None:
        assert self._allowance
        began = time.perf_counter()
        if self._lookaheads.is_put_back(self._attributes.digests(env)):
            raise Planned(trace.name)
        self._allowance.spend(time.perf_counter() - began)

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        assert self._allowance
        if self._allowance.is_used_up:
            return None
        self._step += 1
        state = self._film(env, observation) if self._allowance.is_due(self._step) else None
        began = time.perf_counter()
        self._lookaheads.note(self._attributes.digests(env), checksum(observation, sampled=True))
        self._allowance.spend(time.perf_counter() - began)
        if state is None:
            return None, 0
        return state, max(_FRAME_BYTES, state.frame.size // _DISK_FOR_MEMORY)

    def keep_last(self, env: Any, trace: Trace, observation: Any) -> None:
        if trace.states[-1] is None:
            trace.states[-1] = self._film(env, observation)

    def last_state(self, env: Any) -> Any:
        """A `render` may work only on its own thread. It may well raise for a NaN."""
        name, _ = self._series
        if threading.get_ident() != self._thread or name in _refusals():
            return None
        self._allowance = self._allowance or budget().allow_one_frame(self._series)
        try:
            return self._state(env, None) if self._allowance else None
        except NoPicture:
            return None

    def seal(self, trace: Trace) -> bool:
        if not any(trace.states):
            return False
        trace.forget_before(next(index for index, state in enumerate(trace.states) if state))
        while trace.states[-1] is None:
            trace.states.pop()
            trace.rewards.pop()
        stride = self._allowance.stride if self._allowance else None
        trace.setup = FrameSetup(stride=stride or 1)
        trace.complete = functools.partial(
            _encode_or_retry, max_height=settings.value("max_height")
        )
        return True

    def release(self, trace: Trace) -> None:
        budget().paces[trace.series].steps.append(trace.steps)
        if self._allowance:
            self._allowance.close()
        self._allowance = None

    def _film(self, env: Any, observation: Any) -> FrameState | None:
        """None for an env that draws nothing until its first step."""
        name, _ = self._series
        if name in _refusals():
            raise NoCapture(_refusals()[name])
        try:
            return self._state(env, observation)
        except NoPicture as failure:
            if self._step == 0 and not failure.is_final:
                return None
            _refusals()[name] = failure.explained(name)
            raise NoCapture(_refusals()[name]) from failure

    def _state(self, env: Any, observation: Any) -> FrameState:
        assert self._allowance
        began = time.perf_counter()
        try:
            image = self._renderer.picture(env)
            try:
                frame = self._convert(image)
            except (TypeError, ValueError) as error:
                raise NoPicture(f"gave no image ({error})") from None
            return FrameState(checksum(observation, sampled=True), frame_store.store(frame))
        except OSError as error:
            raise NoCapture(
                f"{self._series[0]} has no more videos, as its frames cannot be held in "
                f"{tempfile.gettempdir()} ({error}). Point TMPDIR at a folder that has room."
            ) from error
        finally:
            seconds = time.perf_counter() - began
            self._allowance.spend(seconds)
            budget().paces[self._series].frame_seconds.append(seconds)


def _encode_or_retry(trace: Trace, max_height: int | None) -> None:
    """Only the few episodes that are kept come here, and on a thread of ours."""
    try:
        _encode(trace, max_height)
    except ffmpeg.FfmpegError:  # as a job ends, Ray and SLURM kill the children that it has then
        _encode(trace, max_height)


def _encode(trace: Trace, max_height: int | None) -> None:
    stored: list[StoredFrame] = [state.frame for state in trace.states if state]
    setup: FrameSetup = trace.setup
    setup.fps = trace.steps_per_second / setup.stride
    options = [*SEEKABLE, "-crf", "18", *_size_limit(len(stored) / setup.fps)]
    colour = OneColour()
    checksums: set[int] = set()
    with (
        tempfile.TemporaryDirectory() as folder,
        VideoWriter(folder, trace.name, setup.fps, max_height, options=options) as video,
    ):
        for each in stored:
            frame = each.read()
            colour.add(frame)
            if len(checksums) < 2:
                checksums.add(checksum(frame))
            video.add(at_least_min_width(frame))
        if not colour.has_picture:
            raise Undrawable(
                f"A video of {trace.name} is not sent, as every frame is one flat colour. "
                "Have render() draw an image and return it."
            )
        setup.video = Path(video.finish()).read_bytes()
    setup.is_still = len(checksums) == 1
    trace.states = [FrameState(state.checksum) if state else None for state in trace.states]


def _size_limit(seconds: float) -> list[str]:
    """x264 stays within its rate, but for one buffer."""
    bits = 8 * MAX_VIDEO_BYTES
    rate = min(0.75 * bits / seconds, 1e9)
    return ["-maxrate", f"{max(rate, 1e3):.0f}", "-bufsize", f"{0.25 * bits:.0f}"]
