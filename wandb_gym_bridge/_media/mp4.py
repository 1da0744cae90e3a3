"""Reads an mp4's or a mov's index, without decoding and without loading the pictures."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_MAX_INDEX_BYTES = 32_000_000
_MAX_BOXES = 200_000
_HIGH, _LOWER_PROFILES = 100, (66, 77, 88)  # of H.264. The lower ones are always yuv420p.


class Index(NamedTuple):
    frames: int
    finished: bool  # a fragmented file without its trailer may still grow
    playable_pictures: bool
    playable_container: bool
    is_first: bool = False  # in the file, so that playback can begin before the end has loaded


def read_index(file: BinaryIO) -> Index:
    """Raises `ValueError` for a file that is cut off or damaged."""
    kinds, brand, moov, in_fragments = [], b"", b"", []
    for kind, size in _boxes(file):
        kinds.append(kind)
        if len(kinds) > _MAX_BOXES or (kind in (b"moov", b"moof") and size > _MAX_INDEX_BYTES):
            raise ValueError("the file's index is damaged")
        if kind == b"ftyp":
            brand = file.read(4)
        elif kind == b"moov":
            moov = file.read(size)
        elif kind == b"moof":
            for part in _find(file.read(size), b"traf"):
                track = _first(part, b"tfhd")[4:8]
                in_fragments += [(track, _number(run[4:8])) for run in _find(part, b"trun")]
    tracks = [t for t in _find(moov, b"trak") if _first(t, b"mdia", b"hdlr")[8:12] == b"vide"]
    if not moov or kinds[-1] == b"moof" or (b"mdat" not in kinds and not _first(moov, b"mvex")):
        raise ValueError("the file is cut off")
    finished = not _first(moov, b"mvex") or b"mfra" in kinds
    if not tracks:
        return Index(0, finished, False, False)
    header = _first(tracks[0], b"tkhd")
    track = header[20:24] if header[:1] == b"\1" else header[12:16]
    table = _first(tracks[0], b"mdia", b"minf", b"stbl")
    frames = _number(_first(table, b"stsz")[8:12]) + sum(n for t, n in in_fragments if t == track)
    index_first = b"mdat" not in kinds[: kinds.index(b"moov")]
    pictures = _is_even_yuv420p_h264(_first(_first(table, b"stsd")[8:], b"avc1"))
    return Index(frames, finished, pictures, brand not in (b"", b"qt  "), index_first)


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
        if not header <= size <= end - start:
            raise ValueError("the file is cut off")
        yield kind, size - header
        start += size
