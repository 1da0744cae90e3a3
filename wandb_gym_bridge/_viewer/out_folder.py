"""The folder that `render` writes to. A record tells its own files there from anyone else's."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, TypeVar

import filelock
import msgspec

from .._core import files

# A subfolder, all of which is ours. A page of release 0.1 needs its own, which has no number.
OWN = "wandb-gym-bridge-page-2"
_RECORD = "files.json"
_LOCK = "lock"
READABLE = 0o666  # as far as the umask allows, since the folder is made to be shared

T = TypeVar("T")


class _Written(msgspec.Struct):
    # The record may come from anyone, so it can name only a file of this folder's.
    name: Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.+-]*\.(mp4|gif|png|html)\Z")]
    sha256: str


class OutFolder:
    """A `key` says what a file shows. Files are replaced whole, so no link is written through."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._own = folder / OWN
        self._lock = filelock.FileLock(self._own / _LOCK)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and keeps other commands from writing to it meanwhile."""
        for path in (self._own, self._own / _LOCK):
            if path.is_symlink():
                raise OSError(f"{path} is a link. Remove it")
        self._own.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    def find(self, key: str) -> Path | None:
        """One that was changed is no longer ours."""
        written = self._record().get(key)
        if written is None:
            return None
        path = self.folder / written.name
        is_ours = path.is_file() and not path.is_symlink() and files.sha256(path) == written.sha256
        return path if is_ours else None

    def write(self, key: str, name: str, content: bytes) -> Path:
        with self.draft() as draft:
            draft.write_bytes(content)
            return self.place(key, name, draft)

    @contextlib.contextmanager
    def draft(self) -> Iterator[Path]:
        """A path to write to, and then to `place`."""
        with self.locked():
            draft = files.draft_in(self._own)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)

    def place(self, key: str, name: str, draft: Path) -> Path:
        """Under that name, or with a number if another file has it."""
        with self.locked():
            path = self.find(key) or free_path(self.folder / name)
            record = {**self._record(), key: _Written(path.name, files.sha256(draft))}
            files.replace(draft, path)
            self.write_own(_RECORD, msgspec.json.encode(record))
        return path

    def has_own(self, name: str) -> bool:
        return (self._own / name).is_file()

    def read_own(self, name: str, kind: type[T]) -> T:
        """Empty if it is missing or damaged."""
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if self.has_own(name):
                return msgspec.json.decode((self._own / name).read_bytes(), type=kind)
        return kind()

    def write_own(self, name: str, content: bytes) -> None:
        with self.locked():
            files.write_whole(self._own / name, content, mode=READABLE)

    def _record(self) -> dict[str, _Written]:
        return self.read_own(_RECORD, dict[str, _Written])


def free_path(wanted: Path) -> Path:
    """That one, or with a number if a file has its name."""
    numbered = (wanted.with_stem(f"{wanted.stem}_{number}") for number in itertools.count(2))
    paths = itertools.chain([wanted], numbered)
    return next(path for path in paths if not path.exists() and not path.is_symlink())
