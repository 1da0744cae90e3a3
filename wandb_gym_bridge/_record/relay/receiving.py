"""Writes what Ray's workers have sent into the run's folder, as a worker on this machine would."""

import io
from pathlib import Path

from ..._core.guard import guarded
from ..._transport.notices import Relay, notices
from ..._transport.routing import Target
from ..episodes.episode import Episode
from ..storage import naming, slice_file
from . import pool

_MODEL_IS_GONE = "Its model did not reach the driver."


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
            slice_.episodes = [_adopted(each, folder, relay) for each in slice_.episodes]
            slice_file.write(naming.new_path(target), slice_)
        return taken.env_steps
    return {}


def _adopted(episode: Episode, folder: Path, relay: Relay) -> Episode:
    """With its pieces in the folder."""
    lacking = [name for name in episode.piece_names if not slice_file.reuse_piece(folder, name)]
    pieces = relay.ask(pool.pieces, lacking) if lacking else {}
    if not pieces.keys() >= set(lacking):
        return episode.without_picture(_MODEL_IS_GONE)
    for name, piece in pieces.items():
        slice_file.write_piece(folder, name, piece)
    return episode
