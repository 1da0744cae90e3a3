"""In a Ray worker: sends a slice's rows, and those of its pictures that the pool asks for."""

import contextlib
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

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
    """Its details must be packed. If this raises, none of its rows has been counted."""
    run = target.outbox.folder
    slice_ = _by_drivers_clocks(slice_, parent)
    wanted = _wanted(parent, run, slice_) if slice_.details else Wanted(set(), set())
    pieces = dict(read_pieces(wanted.pieces))
    parent.tell(pool.put, run, slice_file.encode(slice_.with_details_of(wanted.episodes)), pieces)


def _wanted(parent: FarParent, run: str, slice_: Slice) -> Wanted:
    """If the pool cannot be asked: all, but for the pieces that were last sent unasked."""
    offered = slice_.detailed()
    offered.details = {key: each.without_data() for key, each in offered.details.items()}
    if wanted := parent.ask(pool.offer, run, slice_file.encode(offered)):
        return wanted
    names = slice_.piece_names
    sent = parent.swap("pieces", names) if names else None
    return Wanted(set(slice_.details), names - (sent or set()))


def _by_drivers_clocks(slice_: Slice, parent: FarParent) -> Slice:
    ahead, table = parent.clocks_ahead(), slice_.table
    table = replace(table, clock=table.clock + ahead.clock, time=table.time + ahead.wall)
    return replace(slice_, table=table)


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
    if worker is None:
        return slice_
    workers = np.full(len(slice_), float(worker))
    return replace(
        slice_, table=replace(slice_.table, env_index=slice_.table.worker, worker=workers)
    )


spool.episode_senders.append(_send_spooled)
