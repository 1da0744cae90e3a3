"""The user's cache folder. Whatever is there can be made or fetched again."""

import contextlib
import hashlib
from importlib import metadata
from pathlib import Path

import platformdirs

MAX_BYTES = 1_000_000_000  # of a folder of videos


def folder() -> Path:
    return platformdirs.user_cache_path("wandb-gym-bridge")


def name_for(content: bytes) -> str:
    """By all that a file is made of, so that no other folder's episode can pass for this one."""
    version = metadata.version("wandb-gym-bridge")
    return hashlib.sha256(version.encode() + content).hexdigest()[:32]


def trim(videos: Path, most_bytes: float) -> None:
    """Remove the videos and pages that were used longest ago."""
    with contextlib.suppress(FileNotFoundError):  # another process is at it too
        found = {path: path.stat() for path in videos.iterdir() if path.suffix in (".mp4", ".html")}
        total = 0
        for path in sorted(found, key=lambda path: found[path].st_mtime, reverse=True):
            total += found[path].st_size
            if total > most_bytes:
                path.unlink()
                path.with_suffix(".json").unlink(missing_ok=True)
