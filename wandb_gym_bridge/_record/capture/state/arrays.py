"""Describes a large array by the memory, or the part of a file, that it covers."""

import mmap
import os
from typing import Any, NamedTuple

import numpy as np


class Layout(NamedTuple):
    """How an array lies in the bytes that it covers."""

    shape: tuple[int, ...]
    dtype: Any
    offset: int  # of its first item, which is not the lowest if a stride is negative
    strides: tuple[int, ...]

    def over(self, buffer: Any) -> Any:
        return np.ndarray(self.shape, self.dtype, buffer, self.offset, self.strides)


class Mapped(NamedTuple):
    """The file that an array is mapped from, as it was."""

    path: str
    size: int
    modified_ns: int


def address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


def covered(array: Any) -> tuple[Any, Layout]:
    """A view of its bytes, from the lowest to the highest."""
    array = np.asarray(array)
    corner = array[(..., *(slice(-1, None) if each < 0 else slice(1) for each in array.strides))]
    spans = zip(array.shape, array.strides, strict=True)
    size = array.itemsize + sum((length - 1) * abs(stride) for length, stride in spans)
    raw = np.lib.stride_tricks.as_strided(
        corner.reshape(1).view(np.uint8), (size,), (1,), writeable=False
    )
    return raw, Layout(array.shape, array.dtype, address(array) - address(corner), array.strides)


def in_file(array: Any) -> tuple[Mapped, Layout] | None:
    """Only for a mapping that cannot be written to, as a write need not change the file's time."""
    whole = array
    while issubclass(type(whole.base), np.ndarray):
        whole = whole.base
    is_mapped = isinstance(whole.base, mmap.mmap) and type(whole) is np.memmap
    if not is_mapped or whole.mode != "r" or not whole.filename:
        return None
    try:
        found = os.stat(whole.filename)
    except OSError:
        return None
    offset = whole.offset + address(array) - address(whole)
    file = Mapped(os.fspath(whole.filename), found.st_size, found.st_mtime_ns)
    return file, Layout(array.shape, array.dtype, offset, array.strides)
