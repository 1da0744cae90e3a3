"""The names of a job's files."""

from pathlib import Path

from ..._core.clip import new_id
from ..._transport.routing import Target


def new_path(target: Target) -> Path:
    """For a file of this job's."""
    return Path(target.episodes, f"{prefix_of(target)}-{new_id()}.zip")


def prefix_of(target: Target) -> str:
    """How this job's files begin. A run that is resumed within a second has the same folder."""
    return target.outbox.folder[-8:]
