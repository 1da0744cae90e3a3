"""Tells what a file holds, and whether it is whole, from a few of its bytes."""

from __future__ import annotations

import os
import stat
from typing import BinaryIO, NamedTuple

from . import mp4

MAX_BYTES = 2_000_000_000
SMALL_BYTES = 20_000_000  # a browser finds the index of such a file soon enough at its end
_CUT_OFF = "the file is cut off"


class Unfit(ValueError):
    """The file cannot be delivered. With a `reason` it counts as skipped, else as lost."""

    def __init__(self, cause: str, cure: str = "Check the code that writes it.", reason: str = ""):
        super().__init__(cause)
        self.cure, self.reason = cure, reason


class Probe(NamedTuple):
    container: str  # ffmpeg's name for it
    suffix: str
    frames: int | None = None
    finished: bool = True  # False: it is readable, but its writer may have more to add
    playable_pictures: bool = False
    playable: bool = False


def probe(path: str | os.PathLike[str]) -> Probe:
    """Raises `Unfit`, or `OSError`."""
    try:
        status = os.stat(path)
    except FileNotFoundError:
        cure = "Check the path, and that nothing moves or removes the file so soon."
        raise Unfit("No such file", cure) from None
    if not stat.S_ISREG(status.st_mode):  # opening a FIFO would wait for ever
        raise Unfit("it is not a regular file", "Give a video file.", "not a video")
    if status.st_size > MAX_BYTES:
        cause = f"it is over the limit of {MAX_BYTES // 10**6:,} MB"
        raise Unfit(cause, "Record shorter clips.", "too large")
    if not status.st_size:
        raise Unfit("the file is empty", "Close its writer first.")
    with open(path, "rb") as file:
        head = file.read(256)
        if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
            return _mp4(file, status.st_size)
        if head.startswith(b"\x1a\x45\xdf\xa3"):
            return _matroska(head, status.st_size)
        if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
            _require_whole(12 < int.from_bytes(head[4:8], "little") + 8 <= status.st_size)
            return Probe("avi", ".avi")
        if head.startswith(b"GIF8"):
            file.seek(-2, os.SEEK_END)
            _require_whole(file.read() == b"\0;")
            return Probe("gif", ".gif")
    raise Unfit("the file is not an mp4, mov, mkv, webm, avi or gif", reason="not a video")


def _require_whole(whole: bool) -> None:
    if not whole:
        raise Unfit(_CUT_OFF, "Close its writer first.")


def _mp4(file: BinaryIO, size: int) -> Probe:
    try:
        index = mp4.read_index(file)
    except ValueError as error:
        raise Unfit(str(error), "Close its writer first.") from None
    _require_whole(index.finished or index.frames > 0)
    if not index.frames:
        raise Unfit("it has no frames", "Check the size of the frames it is given.", "no frames")
    starts_soon = index.is_first or size < SMALL_BYTES
    playable = index.playable_pictures and index.playable_container and starts_soon
    return Probe("mov", ".mp4", index.frames, index.finished, index.playable_pictures, playable)


def _matroska(head: bytes, size: int) -> Probe:
    """The segment's length is all ones until its writer is done, or for good in a live stream."""
    start = head.find(b"\x18\x53\x80\x67") + 4
    _require_whole(4 <= start < len(head))
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width], "big") & unknown
    _require_whole(length == unknown or start + width + length <= size)
    return Probe("matroska", ".webm" if b"webm" in head else ".mkv", finished=length != unknown)
