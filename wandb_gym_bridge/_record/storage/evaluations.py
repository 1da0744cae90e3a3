"""How the rows of a worker's evaluation reach the curves before the script logs its result.

A slice would come seconds later, and so join the next evaluation's point.
"""

import contextlib
import io
from pathlib import Path

from ..._core import files
from ..._core.clip import new_id
from ..._transport.routing import Target
from ..episodes.slice import Slice
from . import naming, slice_file


def folder_of(target: Target) -> Path:
    """It is there while the run's process takes them."""
    return Path(target.episodes, f"evaluations-{naming.prefix_of(target)}")


def hand_over(target: Target, rows: Slice) -> None:
    slice_file.write(folder_of(target) / f"{new_id()}.zip", rows)


def take(target: Target) -> list[Slice]:
    """From any thread. Whichever removes a file has it."""
    folder = folder_of(target)
    taken = []
    for name in files.names_in(folder):
        if name.endswith(".zip"):
            with contextlib.suppress(FileNotFoundError):
                content = (folder / name).read_bytes()
                (folder / name).unlink()
                taken.append(slice_file.decode(io.BytesIO(content)).slice)
    return sorted(taken, key=lambda each: each.began)
