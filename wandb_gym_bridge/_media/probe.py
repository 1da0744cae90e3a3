"""Tells what a file holds, and whether it is whole, from a few of its bytes."""

import dataclasses
import io
import os
import stat
import struct
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

MAX_BYTES = 2_000_000_000
SMALL_BYTES = 20_000_000  # a browser finds the index of such a file soon enough at its end
_MAX_INDEX_BYTES = 32_000_000
_MAX_BOXES = 200_000
_HIGH_PROFILE = 100  # of H.264
_LOWER_PROFILES = (66, 77, 88)  # which are always yuv420p


class Unfit(ValueError):
    """The file cannot be delivered. With a `reason` it counts as skipped, else as lost."""

    def __init__(self, cause: str, cure: str = "Check the code that writes it.", reason: str = ""):
        super().__init__(cause)
        self.cure = cure
        self.reason = reason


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
        raise Unfit("the file is cut off", "Close its writer first.")


def _matroska(head: bytes, size: int) -> Probe:
    """The segment's length is all ones until its writer is done, or for good in a live stream."""
    start = head.find(b"\x18\x53\x80\x67") + 4
    _require_whole(4 <= start < len(head))
    width = 9 - head[start].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width], "big") & unknown
    _require_whole(length == unknown or start + width + length <= size)
    return Probe("matroska", ".webm" if b"webm" in head else ".mkv", finished=length != unknown)


@dataclasses.dataclass
class _Mp4:
    """The top level of an mp4 or a mov, without its pictures."""

    kinds: list[bytes] = dataclasses.field(default_factory=list)  # of its boxes, in order
    brand: bytes = b""
    index: bytes = b""  # the `moov` box
    fragment_frames: Counter[bytes] = dataclasses.field(default_factory=Counter)  # by track id

    @classmethod
    def read(cls, file: BinaryIO) -> "_Mp4":
        mp4 = cls()
        for kind, size in _boxes(file):
            mp4.kinds.append(kind)
            is_index = kind in (b"moov", b"moof")
            if len(mp4.kinds) > _MAX_BOXES or (is_index and size > _MAX_INDEX_BYTES):
                raise Unfit("the file's index is damaged")
            if kind == b"ftyp":
                mp4.brand = file.read(4)
            elif kind == b"moov":
                mp4.index = file.read(size)
            elif kind == b"moof":
                mp4._count_frames(file.read(size))
        return mp4

    def video_track(self) -> bytes:
        for track in _find(self.index, b"trak"):
            if _first(track, b"mdia", b"hdlr")[8:12] == b"vide":
                return track
        return b""

    def _count_frames(self, fragment: bytes) -> None:
        for part in _find(fragment, b"traf"):
            track_id = _first(part, b"tfhd")[4:8]
            for run in _find(part, b"trun"):
                self.fragment_frames[track_id] += _number(run[4:8])


def _mp4(file: BinaryIO, file_size: int) -> Probe:
    """From its index, without decoding."""
    mp4 = _Mp4.read(file)
    kinds = mp4.kinds
    is_fragmented = bool(_first(mp4.index, b"mvex"))
    _require_whole(bool(mp4.index) and kinds[-1] != b"moof" and (b"mdat" in kinds or is_fragmented))
    finished = not is_fragmented or b"mfra" in kinds  # without its trailer, it may still grow
    track = mp4.video_track()
    samples = _first(track, b"mdia", b"minf", b"stbl")
    frames = _number(_first(samples, b"stsz")[8:12]) + mp4.fragment_frames[_track_id(track)]
    _require_whole(finished or frames > 0)
    if not frames:
        raise Unfit("it has no frames", "Check the size of the frames it is given.", "no frames")
    starts_soon = b"mdat" not in kinds[: kinds.index(b"moov")] or file_size < SMALL_BYTES
    descriptions = _first(samples, b"stsd")[8:]
    playable_pictures = _is_even_yuv420p_h264(_first(descriptions, b"avc1"))
    return Probe(
        container="mov",
        suffix=".mp4",
        frames=frames,
        finished=finished,
        playable_pictures=playable_pictures,
        playable=playable_pictures and mp4.brand not in (b"", b"qt  ") and starts_soon,
    )


def _track_id(track: bytes) -> bytes:
    header = _first(track, b"tkhd")
    has_long_times = header[:1] == b"\1"
    return header[20:24] if has_long_times else header[12:16]


def _is_even_yuv420p_h264(description: bytes) -> bool:
    width = _number(description[24:26])
    height = _number(description[26:28])
    parameters = _first(description[78:], b"avcC")[8:13]
    if len(parameters) < 5 or width % 2 or height % 2:
        return False
    profile = parameters[1]
    # After the level come the set's number, 0, and the chroma format, 1, in Golomb's code.
    is_420 = parameters[4] >> 4 == 0xA
    return profile in _LOWER_PROFILES or (profile == _HIGH_PROFILE and is_420)


def _number(field: bytes) -> int:
    return int.from_bytes(field, "big")


def _first(content: bytes, *path: bytes) -> bytes:
    for kind in path:
        content = next(_find(content, kind), b"")
    return content


def _find(content: bytes, wanted: bytes) -> Iterator[bytes]:
    file = io.BytesIO(content)
    return (file.read(size) for kind, size in _boxes(file) if kind == wanted)


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each box's kind and size, with `file` at its content."""
    start = 0
    end = file.seek(0, io.SEEK_END)
    while end - start >= 8:
        file.seek(start)
        size, kind = struct.unpack(">I4s", file.read(8).ljust(8, b"\xff"))
        if size == 0:  # runs to the end
            size = end - start
        elif size == 1:  # a 64-bit size follows
            size = _number(file.read(8))
        header = file.tell() - start
        _require_whole(header <= size <= end - start)
        yield kind, size - header
        start += size
