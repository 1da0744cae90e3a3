"""Signs the code in kept episodes, so that only what this user's jobs wrote runs unasked."""

import contextlib
import hashlib
import hmac
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

import click

from .._core import files, process_state
from .episodes.episode import Episode

Pieces = Mapping[str, bytes | bytearray]

_KEY_BYTES = 32
_MAX_DIGESTS = 16_384  # of pieces, which are 1 MB each

# By name, for this process's own pieces only. Another's could be made to share a name.
_own_digests = process_state.part(dict[str, str])


def key_file() -> Path:
    return Path(click.get_app_dir("wandb-gym-bridge"), "trust", "key")


def has_key() -> bool:
    """Whether this process signs. The first call makes the user's key, if there is none."""
    return bool(_key())


def signature(episode: Episode, pieces: Pieces) -> str:
    """For a packed episode of this process's. Empty if there is no key."""
    key = _key()
    if not key:
        return ""
    digests = [_own_digest(name, pieces[name]) for name in episode.piece_names]
    return _sign(key, episode, digests)


def is_signed(episode: Episode, pieces: Pieces) -> bool:
    """Whether a job of this user's wrote that episode's code, just as it is here."""
    key = _read_key()
    needed = {*episode.piece_names, *episode.sources}
    if not (key and episode.signature and needed <= pieces.keys()):
        return False
    digests = [_digest(pieces[name]) for name in episode.piece_names]
    expected = _sign(key, episode, digests)
    return hmac.compare_digest(expected.encode(), episode.signature.encode(errors="replace"))


def _sign(key: bytes, episode: Episode, piece_digests: list[str]) -> str:
    """All that decides what code runs, and nothing that the run's process changes later."""
    signed = {
        "capture": episode.capture,
        "data": _digest(episode.data),
        "folders": episode.folders,
        "format": episode.format,
        "piece_digests": piece_digests,
        "piece_names": episode.piece_names,
        "sources": episode.sources,
        "versions": episode.versions,
    }
    message = json.dumps(signed, sort_keys=True).encode()
    return hmac.new(key, message, hashlib.sha256).hexdigest()


def _digest(content: bytes | bytearray) -> str:
    return hashlib.sha256(content).hexdigest()


def _own_digest(name: str, piece: bytes | bytearray) -> str:
    known = _own_digests()
    digest = known.get(name)
    if digest is None:
        if len(known) >= _MAX_DIGESTS:
            known.clear()
        digest = _digest(piece)
        known[name] = digest
    return digest


def _read_key() -> bytes:
    """Empty if it is missing, cannot be read, or is damaged."""
    try:
        key = key_file().read_bytes()
    except OSError:
        return b""
    return key if len(key) == _KEY_BYTES else b""


def _make_key() -> None:
    """Of processes that race, one wins, as a folder cannot be renamed over one that has a file."""
    path = key_file()
    draft = files.draft_in(path.parents[1])
    try:
        draft.mkdir(0o700, parents=True)
        files.write_whole(draft / path.name, secrets.token_bytes(_KEY_BYTES))
        os.rename(draft, path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _read_or_make_key() -> bytes:
    if not _read_key():
        with contextlib.suppress(OSError):
            _make_key()
    return _read_key()


_key = process_state.part(_read_or_make_key)
