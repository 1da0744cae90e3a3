"""The files in a job's `episodes` folder. docs/architecture.md has the format.

Reading them unpickles nothing.
"""

import codecs
import contextlib
import gzip
import io
import os
import sys
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..._core import files
from ..episodes.episode import Details
from ..episodes.slice import Slice
from ..traces.trace import PIECE_BYTES, Piece
from . import migrations, table_file

VERSION = 3
MAX_FILE_BYTES = 1_000_000_000
MAX_INDEX_BYTES = 10_000_000
_INDEX = "slice.json"
_ROWS = "rows"
codecs.lookup("cp437")  # zipfile would import it on first use, on a thread of ours


class _Version(msgspec.Struct):
    version: int


class _Index(msgspec.Struct):
    version: int
    name: str
    is_evaluation: bool
    details: list[Details]
    is_in_curves: bool = False
    replaces: list[str] = []


# Made now, as that imports modules. They check each field's type, and ignore unknown fields.
_version_decoder = msgspec.json.Decoder(_Version)
_index_decoder = msgspec.json.Decoder(_Index)
_encoder = msgspec.json.Encoder(enc_hook=lambda numpy_scalar: numpy_scalar.item())


class SliceFile(NamedTuple):
    slice: Slice
    replaces: list[str]  # the names of the files that were merged into it


class NewerFormat(ValueError):
    """A later release wrote the file."""


def encode(slice_: Slice, replaces: Iterable[str] = ()) -> bytes:
    """Its details must be packed."""
    index = _Index(
        version=VERSION,
        name=slice_.name,
        is_evaluation=slice_.is_evaluation,
        details=[each.without_data() for each in slice_.details.values()],
        is_in_curves=slice_.is_in_curves,
        replaces=list(replaces),
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_INDEX, _encoder.encode(index))
        archive.writestr(_ROWS, table_file.packed(slice_.table))
        for number, details in enumerate(slice_.details.values()):
            archive.writestr(f"{number}.picture", details.data)
            archive.writestr(f"{number}.steps", details.step_data)
    return buffer.getvalue()


def write(path: Path, slice_: Slice, replaces: Iterable[str] = ()) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    files.write_whole(path, encode(slice_, replaces))


def read(path: Path, *, with_data: bool = True) -> SliceFile:
    """Raises `OSError`, or `ValueError` for a file that is damaged, newer or too large."""
    _check_size(path, MAX_FILE_BYTES)
    with path.open("rb") as file:
        return decode(file, with_data=with_data)


def decode(file: Any, *, with_data: bool = True) -> SliceFile:
    with _damage_as_value_error(), zipfile.ZipFile(file) as archive:
        text = _member(archive, _INDEX, MAX_INDEX_BYTES)
        version = _version_decoder.decode(text).version
        if version > VERSION:
            raise NewerFormat(
                f"it has format version {version}, which needs a newer wandb-gym-bridge"
            )
        if sum(each.file_size for each in archive.infolist()) > MAX_FILE_BYTES:
            raise ValueError(f"it unpacks to over {MAX_FILE_BYTES // 10**6} MB")
        if version == VERSION:
            found = _decoded(text, archive.read(_ROWS))
        else:
            found = SliceFile(*migrations.migrated(text))
        for number, details in enumerate(found.slice.details.values()):
            # Thousands of episodes may name the same pieces.
            details.piece_names = list(map(sys.intern, details.piece_names))
            if with_data and version > 1:
                details.data = archive.read(f"{number}.picture")
                details.step_data = archive.read(f"{number}.steps")
            elif with_data:
                details.data = archive.read(f"{number}.pickle.gz")
        return found


def _decoded(text: bytes, rows: bytes) -> SliceFile:
    index = _index_decoder.decode(text)
    details = {each.id: each for each in index.details}
    if len(details) < len(index.details):
        raise ValueError("it has an episode twice")
    table = table_file.unpacked(rows)
    slice_ = Slice(index.name, index.is_evaluation, table, details, index.is_in_curves)
    return SliceFile(slice_, index.replaces)


def reuse_piece(folder: Path, name: str) -> bool:
    """Returns whether it is there. Then it is not removed just now, as it is in use again."""
    try:
        os.utime(folder / "pieces" / name)
    except FileNotFoundError:
        return False
    return True


def write_piece(folder: Path, name: str, piece: bytes | Piece) -> None:
    path = folder / "pieces" / name
    if not reuse_piece(folder, name):
        folder.mkdir(0o700, exist_ok=True)
        path.parent.mkdir(0o700, exist_ok=True)
        files.write_whole(path, gzip.compress(piece, 1))


def read_pieces(folder: Path, names: Collection[str]) -> dict[str, bytes]:
    """Raises as `read` does."""
    return {name: _read_piece(folder / "pieces" / name) for name in set(names)}


def _read_piece(path: Path) -> bytes:
    _check_size(path, 2 * PIECE_BYTES)
    with path.open("rb") as file, _damage_as_value_error():
        piece = gzip.GzipFile(fileobj=file).read(PIECE_BYTES + 1)
        if len(piece) > PIECE_BYTES:
            raise ValueError(f"the piece {path.name} is too large")
    return piece


def _check_size(path: Path, most: int) -> None:
    size = path.stat().st_size
    if not path.is_file():  # reading a pipe or a device might never end
        raise ValueError("it is no regular file")
    if size > most:
        raise ValueError(f"it is over the limit of {most // 10**6} MB")


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    if archive.getinfo(name).file_size > most:
        raise ValueError(f"its {name} is over the limit of {most // 10**6} MB")
    return archive.read(name)


@contextlib.contextmanager
def _damage_as_value_error() -> Iterator[None]:
    """zipfile, zlib and msgspec each have their own errors."""
    try:
        yield
    except NewerFormat:
        raise
    except Exception as error:
        raise ValueError(f"it is damaged ({error})") from None
