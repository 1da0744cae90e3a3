"""What an episode ran with, and which of that may be why it cannot be drawn here."""

import functools
import math
import platform
import sys
import zlib
from collections.abc import Iterable

import numpy as np

from ..episodes.episode import Episode

_PLATFORM = "the platform"  # which is the name of no module
_SAMPLES = 20_000  # as two libraries of mathematics differ at about one number in a thousand


def of_modules(modules: Iterable[str]) -> dict[str, str]:
    """Of numpy, of the libraries that have those modules, and of the platform."""
    names = sorted({"numpy", *(module.partition(".")[0] for module in modules)})
    found = {name: version for name in names if (version := _version_of(name))}
    return {**found, _PLATFORM: _platform()}


def mismatch(episode: Episode) -> str:
    """A sentence on the libraries that differ, or else on the platform if that does."""
    changed = []
    for module, then in episode.versions.items():
        now = _version_of(module)
        is_needed = episode.capture != "poses" or module == "mujoco"
        if is_needed and now and _differs(module, then, now):
            changed.append(f"{module} {then} (here: {now})")
    if changed:
        those = "that version" if len(changed) == 1 else "those versions"
        return f"It ran with {', '.join(changed)}. Render it with {those}."
    then = episode.versions.get(_PLATFORM, _platform())
    if then != _platform():
        return (
            f"It ran on a platform that rounds numbers differently ({then}; here: {_platform()}). "
            "Render it on the machine that trained it, or one like that."
        )
    return ""


def _version_of(module: str) -> str:
    """Empty unless it is imported."""
    version = getattr(sys.modules.get(module), "__dict__", {}).get("__version__")
    return version if isinstance(version, str) else ""


def _differs(module: str, then: str, now: str) -> bool:
    """numpy's arithmetic changes only with its major version."""
    if module == "numpy":
        return then.partition(".")[0] != now.partition(".")[0]
    return then != now


@functools.cache
def _platform() -> str:
    """With a checksum of its arithmetic, which also depends on the processor."""
    numbers = np.linspace(0.1, 7, _SAMPLES)
    of_libc = [list(map(function, numbers.tolist())) for function in (math.sin, math.cos, math.exp)]
    results = np.array([*of_libc, np.sin(numbers), np.exp(numbers)])
    return f"{sys.platform} {platform.machine()}, arithmetic {zlib.crc32(results.tobytes()):08x}"
