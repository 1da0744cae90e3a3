"""Finds mp4s, tells whole from cut off, and counts frames, without decoding."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator


class NotWhole(ValueError):
    """The bytes are not a finished mp4."""


def find_files(folder: str, suffixes: tuple[str, ...] = (".mp4",)) -> Iterator[str]:
    """The mp4s under `folder`, except the copies in wandb's own run folders."""
    for parent, subfolders, names in os.walk(folder):
        if parent != folder and any(name.endswith(".wandb") for name in names):
            subfolders.clear()
            continue
        yield from (os.path.join(parent, name) for name in names if name.lower().endswith(suffixes))


def count_frames(data: bytes) -> int | None:
    """The video's length, or None where the index does not give it (a fragmented file)."""
    if not data:
        raise NotWhole("the file is empty")
    if data[4:8] != b"ftyp":
        raise NotWhole("the file is not an mp4")
    file = memoryview(data)
    if not {b"moov", b"mdat"} <= {kind for kind, _ in _boxes(file)}:
        raise NotWhole("the file is cut off")
    for media in _find(file, b"moov", b"trak", b"mdia"):
        if any(bytes(handler[8:12]) == b"vide" for handler in _find(media, b"hdlr")):
            for sizes in _find(media, b"minf", b"stbl", b"stsz"):
                return int.from_bytes(sizes[8:12], "big") or None
    return None


def _find(content: memoryview, *path: bytes) -> Iterator[memoryview]:
    if not path:
        yield content
        return
    for kind, child in _boxes(content):
        if kind == path[0]:
            yield from _find(child, *path[1:])


def _boxes(content: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    while len(content) >= 8:
        size, kind = struct.unpack_from(">I4s", content)
        header = 8
        if size == 0:  # runs to the end
            size = len(content)
        elif size == 1:  # a 64-bit size follows
            size, header = int.from_bytes(content[8:16], "big"), 16
        if not header <= size <= len(content):
            raise NotWhole("the file is cut off")
        yield kind, content[header:size]
        content = content[size:]
