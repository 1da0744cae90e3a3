"""A table as bytes: its columns, in MessagePack and gzip."""

import gzip
import io

import msgspec
import numpy as np

from ..episodes.episode import Name
from ..episodes.table import KINDS, Column, Table, Texts, numbered
from ..episodes.terms import formula_in

MAX_BYTES = 500_000_000  # once it is decompressed
_NUMBER = np.dtype("<f8")
_CODE = np.dtype("<u4")


class _Texts(msgspec.Struct):
    values: list[str]
    codes: bytes  # the number of each row's among those. Empty if there is only one


class _Stored(msgspec.Struct):
    """A column of numbers that are all the same holds only one."""

    ids: list[Name]
    numbers: dict[str, bytes]
    texts: dict[str, _Texts]
    sums: dict[str, bytes]


_decoder = msgspec.msgpack.Decoder(_Stored)  # made now, as that imports modules


def packed(table: Table) -> bytes:
    columns = {name: vars(table)[name] for name in KINDS if name != "id"}
    stored = _Stored(
        ids=table.id.tolist(),
        numbers={name: _bytes(each) for name, each in columns.items() if KINDS[name] is not str},
        texts={name: _texts(each) for name, each in columns.items() if KINDS[name] is str},
        sums={name: _bytes(each) for name, each in table.sums.items()},
    )
    return gzip.compress(msgspec.msgpack.encode(stored), 1)


def unpacked(data: bytes) -> Table:
    """It raises for what is damaged or too large."""
    stored = _decoder.decode(gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES))
    if len(stored.ids) * _NUMBER.itemsize * (len(KINDS) + len(stored.sums)) > MAX_BYTES:
        raise ValueError("it has too many rows")
    numbers = {name: _numbers(each) for name, each in stored.numbers.items()}
    texts = {
        name: np.array(each.values, object)[np.frombuffer(each.codes, _CODE) if each.codes else 0]
        for name, each in stored.texts.items()
    }
    known = {name: each for name, each in numbers.items() if KINDS.get(name, str) is not str}
    known |= {name: each for name, each in texts.items() if KINDS.get(name) is str}
    sums = {name: _numbers(each) for name, each in stored.sums.items()}
    table = Table.made(len(stored.ids), sums, **{**known, "id": stored.ids})
    if not (len(table) and (table.count >= 1).all() and np.isfinite(table.clock).all()):
        raise ValueError("its rows stand for no episodes")
    for text in set(table.formula):
        formula_in(text)
    return table


def _bytes(column: Column) -> bytes:
    data = column.astype(_NUMBER).tobytes()
    first = data[: _NUMBER.itemsize]
    return first if data == first * len(column) else data


def _numbers(data: bytes) -> Column:
    column = np.frombuffer(data, _NUMBER)
    return np.where(np.isfinite(column), column, np.nan)


def _texts(column: Texts) -> _Texts:
    values, codes = numbered(column)
    return _Texts(values, codes.astype(_CODE).tobytes() if len(values) > 1 else b"")
