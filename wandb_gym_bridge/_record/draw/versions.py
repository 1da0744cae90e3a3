"""Says which versions an episode needs, where those here are not the ones that it ran with."""

import contextlib
import gzip
import importlib
from collections.abc import Mapping
from typing import Any

from ..capture import modules
from ..episodes.episode import Episode

_BYTECODE = b"CodeType"  # as cloudpickle names it


def other_python(episode: Episode, pieces: Mapping[str, Any]) -> str:
    """A sentence, if it holds bytecode that would crash this Python."""
    needed = episode.versions.get("python", modules.PYTHON)
    if needed == modules.PYTHON:
        return ""
    if episode.format == 1:  # which names its Python whether or not that matters
        pickles = [gzip.decompress(episode.data), *pieces.values()]
        if not any(_BYTECODE in each for each in pickles):
            return ""
    return (
        f"An episode of {episode.name} has no video, as it holds code of its script's that only "
        f"Python {needed} can run, and this is {modules.PYTHON}. Render it with Python {needed}."
    )


def mismatch(episode: Episode, may_import: bool) -> str:
    """A sentence on the libraries whose other version may be why it cannot be drawn."""
    changed = []
    for module, then in episode.versions.items():
        if module == "python" or (episode.capture == "poses" and module != "mujoco"):
            continue
        if may_import:
            with contextlib.suppress(Exception):
                importlib.import_module(module)
        namespace = modules.namespace_of(module)
        now = str(namespace.get("__version__", "none"))
        if _differs(module, then, now) and (namespace or may_import):
            changed.append(f"{module} {then} (here: {now})")
    if not changed:
        return ""
    those = "that version" if len(changed) == 1 else "those versions"
    return f"It ran with {', '.join(changed)}. Render it with {those}."


def _differs(module: str, then: str, now: str) -> bool:
    """numpy's pickles and its arithmetic change only with its major version."""
    if module == "numpy":
        return then.partition(".")[0] != now.partition(".")[0]
    return then != now
