"""In a Ray worker: sends a slice's numbers, and those of its pictures that the pool asks for."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from ..._core import files, settings
from ..._transport import routing
from ..._transport.ray import spool
from ..._transport.routing import FarParent, Target
from ..episodes.slice import Slice
from ..storage import slice_file
from . import pool
from .pool import Wanted

MAX_SPOOLED = 200  # slices that wait for a driver which does not answer
_PIECE_SECONDS = 60.0  # for which a spool keeps one that is no longer used
_UNDER_TUNE = (
    "record leaves out the envs that a Tune trial steps in other processes, or with no run of its "
    "own, unless the trial is an RLlib algorithm. Call wandb.init in the process that steps them."
)

ReadPieces = Callable[[Collection[str]], Mapping[str, bytes]]


def is_refused() -> bool:
    """Whether this is a worker whose episodes are not those of the driver's run. It says so."""
    parent = routing.far_parent()
    is_in_trial = bool(parent and parent.is_in_trial)
    if is_in_trial:
        settings.hint(_UNDER_TUNE)
    return is_in_trial


def send(parent: FarParent, target: Target, slice_: Slice, read_pieces: ReadPieces) -> None:
    """Its episodes must be packed. If this raises, none of them has been counted."""
    run = target.outbox.folder
    slice_ = _by_drivers_clocks(slice_, parent)
    wanted = parent.ask(pool.offer, run, _encoded(slice_, whole=()))
    if wanted is None:
        wanted = _wanted_unasked(slice_, parent)
    pieces = dict(read_pieces(wanted.pieces))
    parent.tell(pool.put, run, _encoded(slice_, wanted.episodes), wanted.episodes, pieces)


def _wanted_unasked(slice_: Slice, parent: FarParent) -> Wanted:
    """All, but for the pieces that went with the last slice which was sent unasked."""
    names = {name for episode in slice_.episodes for name in episode.piece_names}
    sent = parent.swap("pieces", names) if names else None
    return Wanted({episode.id for episode in slice_.episodes}, names - (sent or set()))


def _encoded(slice_: Slice, whole: Collection[str]) -> bytes:
    episodes = [e if e.id in whole else e.without_data() for e in slice_.episodes]
    return slice_file.encode(dataclasses.replace(slice_, episodes=episodes))


def _by_drivers_clocks(slice_: Slice, parent: FarParent) -> Slice:
    ahead = parent.clocks_ahead()
    episodes = [
        dataclasses.replace(each, clock=each.clock + ahead.clock, time=each.time + ahead.wall)
        for each in slice_.episodes
    ]
    began = slice_.began + ahead.wall
    ended = slice_.ended + ahead.wall
    return dataclasses.replace(slice_, began=began, ended=ended, episodes=episodes)


def _send_spooled(folder: Path, target: Target) -> None:
    """What this worker's children have written."""
    parent = routing.far_parent()
    paths = [folder / name for name in files.names_in(folder) if name.endswith(".zip")]
    paths.sort(key=lambda path: path.stat().st_mtime)
    for number, path in enumerate(paths):
        if parent and len(paths) - number <= MAX_SPOOLED and not is_refused():
            slice_ = _as_sub_envs(slice_file.read(path).slice, parent.worker)
            send(parent, target, slice_, lambda names: slice_file.read_pieces(folder, names))
        path.unlink()
    for name in files.names_in(folder / "pieces"):
        with contextlib.suppress(OSError):
            path = folder / "pieces" / name
            if time.time() - path.stat().st_mtime > _PIECE_SECONDS:
                path.unlink()


def _as_sub_envs(slice_: Slice, worker: int | None) -> Slice:
    """Where this worker has a number, as an env runner does, its children's are those of envs."""
    if worker is not None:
        for episode in slice_.episodes:
            episode.env_index = episode.worker
            episode.worker = worker
    return slice_


spool.episode_senders.append(_send_spooled)
