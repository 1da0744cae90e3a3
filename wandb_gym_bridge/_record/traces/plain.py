"""Plain values: those that can be kept as data, and read back exactly without running any code.

They are None, numbers, text, bytes, numpy's arrays and scalars, and lists, tuples and dicts of
those. Each is made of exactly these types, and not of a subclass.
"""

import enum
import re
from typing import Any

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from ..._media.frames import as_array

_MAX_DEPTH = 32
_AS_THEY_ARE = frozenset({type(None), bool, float, str, bytes})
_DTYPE = re.compile(r"[<>|][biufSU][1-9]\d{0,3}")
_WORDS = re.compile(r"[\w ,'+-]*")
_OF_A_FILE = re.compile("path|file|dir(?!ection)", re.IGNORECASE)

# MessagePack's extension types. Kept files hold these numbers.
_ARRAY = 1
_SCALAR = 2
_LARGE_INT = 3
_TUPLE = 4  # first in a list
_DICT = 5  # first in a list of keys and values, by turns
_TUPLE_MARK = Ext(_TUPLE, b"")
_DICT_MARK = Ext(_DICT, b"")

_array_decoder = msgspec.msgpack.Decoder(tuple[str, list[int], bytes])


class NotPlain(TypeError):
    pass


def dumps(value: Any) -> bytes:
    """Raises `NotPlain`."""
    try:
        return msgspec.msgpack.encode(_encoded(value, _MAX_DEPTH))
    except UnicodeEncodeError as error:
        raise NotPlain(str(error)) from None


def loads(data: bytes) -> Any:
    return _decoded(msgspec.msgpack.decode(data))


def copy_of(value: Any) -> Any:
    """With a tensor as an array, and an enum as its value. What has no plain form stays itself."""
    kind = type(value)
    if kind is np.ndarray:
        return value.copy()
    if kind in _AS_THEY_ARE or kind is int or issubclass(kind, np.generic):
        return value
    if kind is list or kind is tuple:
        return kind(map(copy_of, value))
    if issubclass(kind, dict):
        return {key: copy_of(item) for key, item in value.items()}
    if issubclass(kind, enum.Enum):
        return copy_of(value.value)
    return as_array(value).copy() if hasattr(kind, "__array__") else value


def is_inert(value: Any) -> bool:
    """Whether it is plain, and can name no module or file to a simulator that is given it."""
    kind = type(value)
    if kind is str:
        return bool(_WORDS.fullmatch(value))
    if kind is bytes:
        return is_inert(value.decode("latin-1"))
    if kind is list or kind is tuple:
        return all(map(is_inert, value))
    if kind is dict:
        return all(is_inert(key) and is_inert_as(key, item) for key, item in value.items())
    if kind is np.ndarray or issubclass(kind, np.generic):
        is_text = value.dtype.kind in "SU"
        return value.dtype.kind in "biuf" or (is_text and is_inert(value.tolist()))
    return value is None or kind in (bool, int, float)


def is_inert_as(name: Any, value: Any) -> bool:
    """Under a name such as `rom_path`, even one word may name a file."""
    is_of_a_file = type(value) is str and type(name) is str and _OF_A_FILE.search(name)
    return not is_of_a_file and is_inert(value)


def _encoded(value: Any, depth: int) -> Any:
    kind = type(value)
    if kind in _AS_THEY_ARE:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**64 else Ext(_LARGE_INT, hex(value).encode())
    if kind is np.ndarray or issubclass(kind, np.generic):
        if not _DTYPE.fullmatch(value.dtype.str):
            raise NotPlain(f"an array of {value.dtype}")
        content = msgspec.msgpack.encode((value.dtype.str, value.shape, value.tobytes()))
        return Ext(_ARRAY if kind is np.ndarray else _SCALAR, content)
    if not depth:
        raise NotPlain("it is nested too deeply")
    if kind is list:
        return [_encoded(item, depth - 1) for item in value]
    if kind is tuple:
        return [_TUPLE_MARK, *(_encoded(item, depth - 1) for item in value)]
    if kind is dict:
        return [_DICT_MARK, *(_encoded(item, depth - 1) for pair in value.items() for item in pair)]
    raise NotPlain(f"a {kind.__name__}")


def _decoded(value: Any) -> Any:
    if type(value) is list:
        mark = value[0] if value else None
        if mark == _TUPLE_MARK:
            return tuple(map(_decoded, value[1:]))
        if mark == _DICT_MARK:
            return dict(zip(map(_decoded, value[1::2]), map(_decoded, value[2::2]), strict=True))
        return list(map(_decoded, value))
    if type(value) is int or type(value) in _AS_THEY_ARE:
        return value
    if type(value) is Ext and value.code == _LARGE_INT:
        return int(bytes(value.data), 16)
    if type(value) is Ext and value.code in (_ARRAY, _SCALAR):
        dtype, shape, content = _array_decoder.decode(value.data)
        array = array_from(content, dtype, shape).copy()
        return array if value.code == _ARRAY else array[()]
    raise ValueError("it holds a value of an unknown kind")


def array_from(content: Any, dtype: str, shape: list[int]) -> Any:
    """A view of `content`. It never holds objects, whatever `dtype` asks for."""
    if not _DTYPE.fullmatch(dtype):
        raise ValueError("it holds an array of an unknown kind")
    return np.frombuffer(content, dtype).reshape(shape)
