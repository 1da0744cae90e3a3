"""Writes what Ray's workers have sent into the run's folder, as a worker on this machine would."""

import io
from pathlib import Path

from ..._core.guard import guarded
from ..._transport.notices import Relay, notices
from ..._transport.routing import Target
from ..episodes.episode import Details
from ..storage import naming, slice_file
from . import pool


def fetch(target: Target) -> dict[str, int]:
    """Returns the env steps of each process that has sent any since the last call."""
    relay = notices().relay
    if relay is None:
        return {}
    with guarded("receive the episodes of Ray's workers"):
        taken = relay.ask(pool.take, target.outbox.folder)
        folder = Path(target.episodes)
        for encoded in taken.slices:
            slice_ = slice_file.decode(io.BytesIO(encoded)).slice
            for details in slice_.details.values():
                _adopt(details, folder, relay)
            slice_file.write(naming.new_path(target), slice_)
        return taken.env_steps
    return {}


def _adopt(details: Details, folder: Path, relay: Relay) -> None:
    """Bring its pieces into the folder. If the pool no longer has them, it loses its picture."""
    lacking = [name for name in details.piece_names if not slice_file.reuse_piece(folder, name)]
    pieces = relay.ask(pool.pieces, lacking) if lacking else {}
    if not pieces.keys() >= set(lacking):
        details.capture, details.piece_names, details.data = "", [], b""
        return
    for name, piece in pieces.items():
        slice_file.write_piece(folder, name, piece)
