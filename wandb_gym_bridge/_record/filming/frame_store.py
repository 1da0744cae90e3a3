"""Holds frames in temporary files until it is known whether their episode is worth encoding."""

import os
import sys
import tempfile
import threading
import weakref
from typing import NamedTuple

import numpy as np

from ..._core import process_state
from ..._media.frames import Frame

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SEGMENT_BYTES = 32 << 20
_LEVEL = -1  # lossless, and about as quick as a copy


class _Segment:
    """A file with no name, so that a kill leaves nothing. It goes with the last of its frames."""

    def __init__(self) -> None:
        self.size = 0
        self._file = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - see the next line
        weakref.finalize(self, self._file.close).atexit = False
        self._lock = threading.RLock()

    def append(self, content: bytes) -> int:
        """Returns its offset."""
        with self._lock:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()  # or a forked child would write it again
            self.size = offset + len(content)
            return offset

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


class StoredFrame(NamedTuple):
    segment: _Segment
    offset: int
    size: int
    shape: tuple[int, ...]

    def read(self) -> Frame:
        content = zstd.decompress(self.segment.read(self.offset, self.size))
        return np.frombuffer(content, np.uint8).reshape(self.shape)


_latest = process_state.part(weakref.WeakSet[_Segment])


def store(frame: Frame) -> StoredFrame:
    """Raises `OSError` if the temporary folder is full."""
    segment = next(iter(_latest()), None)
    if segment is None or segment.size >= SEGMENT_BYTES:
        segment = _Segment()
        _latest().clear()
        _latest().add(segment)
    content = zstd.compress(frame.data.cast("B"), _LEVEL)
    return StoredFrame(segment, segment.append(content), len(content), frame.shape)
