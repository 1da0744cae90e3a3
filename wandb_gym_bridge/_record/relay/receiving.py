"""Writes what Ray's workers have sent into the run's folder, as a worker on this machine would."""

import io
import os
from pathlib import Path

from ..._core.guard import guarded
from ..._transport.notices import Relay, notices
from ..._transport.routing import Target
from .. import trust
from ..episodes.episode import Episode
from ..follow import slicing
from ..storage import slice_file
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
            slice_file.write(slicing.new_path(target), slice_)
        return taken.env_steps
    return {}


def _adopted(episode: Episode, folder: Path, relay: Relay) -> Episode:
    """With its pieces in the folder, and signed: this user's own job has sent it."""
    lacking = [name for name in episode.piece_names if not slice_file.reuse_piece(folder, name)]
    pieces = relay.ask(pool.pieces, lacking) if lacking else {}
    if not pieces.keys() >= set(lacking):
        return episode.without_picture(_MODEL_IS_GONE)
    for name, piece in pieces.items():
        slice_file.write_piece(folder, name, piece)
    if episode.runs_code:
        episode.folders = _folders_here(episode.folders)
        pieces = slice_file.read_pieces(folder, episode.piece_names)
        episode.signature = trust.signature(episode, pieces)
    return episode


def _folders_here(folders: list[str]) -> list[str]:
    """The worker's may not be on this node. The script's own stands for its working folder."""
    found = [folder for folder in folders if os.path.isdir(folder)]
    return found if found[:1] == folders[:1] else [os.getcwd(), *found]
