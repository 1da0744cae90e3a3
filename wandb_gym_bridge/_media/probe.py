"""Tells what a file holds, and whether it is whole, from a few of its bytes."""

import io
import os
import stat
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

MAX_BYTES = 2_000_000_000
SMALL_BYTES = 20_000_000  # a browser finds the index of such a file soon enough at its end
_MAX_INDEX_BYTES = 32_000_000
_MAX_BOXES = 200_000
_HIGH, _LOWER_PROFILES = 100, (66, 77, 88)  # of H.264. The lower ones are always yuv420p.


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


def _mp4(file: BinaryIO, file_size: int) -> Probe:
    """From the index of an mp4 or a mov, without decoding and without loading the pictures."""
    kinds, brand, moov, in_fragments = [], b"", b"", []
    for kind, size in _boxes(file):
        kinds.append(kind)
        if len(kinds) > _MAX_BOXES or (kind in (b"moov", b"moof") and size > _MAX_INDEX_BYTES):
            raise Unfit("the file's index is damaged")
        if kind == b"ftyp":
            brand = file.read(4)
        elif kind == b"moov":
            moov = file.read(size)
        elif kind == b"moof":
            for part in _find(file.read(size), b"traf"):
                track = _first(part, b"tfhd")[4:8]
                in_fragments += [(track, _number(run[4:8])) for run in _find(part, b"trun")]
    tracks = [t for t in _find(moov, b"trak") if _first(t, b"mdia", b"hdlr")[8:12] == b"vide"]
    is_fragmented = bool(_first(moov, b"mvex"))
    _require_whole(bool(moov) and kinds[-1] != b"moof" and (b"mdat" in kinds or is_fragmented))
    finished = not is_fragmented or b"mfra" in kinds  # without its trailer, it may still grow
    video = tracks[0] if tracks else b""
    header = _first(video, b"tkhd")
    track = header[20:24] if header[:1] == b"\1" else header[12:16]
    table = _first(video, b"mdia", b"minf", b"stbl")
    frames = _number(_first(table, b"stsz")[8:12]) + sum(n for t, n in in_fragments if t == track)
    _require_whole(finished or frames > 0)
    if not frames:
        raise Unfit("it has no frames", "Check the size of the frames it is given.", "no frames")
    starts_soon = b"mdat" not in kinds[: kinds.index(b"moov")] or file_size < SMALL_BYTES
    pictures = _is_even_yuv420p_h264(_first(_first(table, b"stsd")[8:], b"avc1"))
    playable = pictures and brand not in (b"", b"qt  ") and starts_soon
    return Probe("mov", ".mp4", frames, finished, pictures, playable)


def _is_even_yuv420p_h264(description: bytes) -> bool:
    width, height = _number(description[24:26]), _number(description[26:28])
    parameters = _first(description[78:], b"avcC")[8:13]
    if len(parameters) < 5 or width % 2 or height % 2:
        return False
    # After the level come the set's number, 0, and the chroma format, 1, in Golomb's code.
    return parameters[1] in _LOWER_PROFILES or (parameters[1], parameters[4] >> 4) == (_HIGH, 0xA)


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
    start, end = 0, file.seek(0, io.SEEK_END)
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
