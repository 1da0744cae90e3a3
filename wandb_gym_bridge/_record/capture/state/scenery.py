"""Notes what changes in an env's figures and its pygame window during an episode.

That may be the work of its own `render`, which the copy does again, or of `step`, which it does
not. Only the render process can tell which, by seeing what the copy's `render` changes.
"""

import sys
from typing import Any

import numpy as np
import xxhash

Mark = tuple[int, str]  # the number of an artist, and an attribute of it

# What drawing a figure changes by itself.
_CACHES = {"_stale", "_renderer", "_imcache", "_transforms", "_transformed_path", "stale_callback"}
_LINE_CACHES = {"_invalidx", "_invalidy", "_x", "_y", "_xy", "_x_filled", "_path", "_subslice"}


class Figures:
    def __init__(self) -> None:
        self.artists: list[Any] = []
        self.marks: set[Mark] = set()
        self._before: list[dict[str, Any]] = []
        self._ids: set[int] = set()

    def watch(self, value: Any) -> None:
        """Any object of matplotlib's. If it belongs to a figure, all that is drawn there."""
        figure: Any = value if hasattr(type(value), "savefig") else getattr(value, "figure", None)
        if not hasattr(type(figure), "savefig") or id(figure) in self._ids:
            return
        self._ids.add(id(figure))
        self.add(figure, *figure.texts)
        for axes in figure.axes:
            self.add(axes, axes.title, *vars(axes).get("_children", ()))

    def add(self, *artists: Any) -> None:
        self.artists += artists
        self._before += map(_looks, artists)

    def look(self) -> None:
        for number, artist in enumerate(self.artists):
            before = self._before[number]
            now = _looks(artist)
            for name, value in now.items():
                if value is not before.get(name, value) and _matters(artist, name, value, before):
                    self.marks.add((number, name))
            self._before[number] = now


def _looks(artist: Any) -> dict[str, Any]:
    if hasattr(type(artist), "savefig"):
        return {"parts": (*artist.axes, *artist.texts), "colour": artist.get_facecolor()}
    if hasattr(type(artist), "get_xlim"):
        return {"parts": tuple(vars(artist).get("_children", ()))}
    return dict(vars(artist))


def _matters(artist: Any, name: str, value: Any, before: dict[str, Any]) -> bool:
    if name in _CACHES or (name in _LINE_CACHES and "_xorig" in before):
        return False
    if name in ("parts", "colour") or isinstance(value, float | str):
        return bool(value != before[name])
    return True


class Window:
    """pygame's, as the episode began, and which of its pixels have changed since."""

    def __init__(self, surface: Any) -> None:
        self._surface = surface
        self._first = self._pixels()
        self._changed = np.zeros(self._first.shape, bool)
        self._copy = surface.copy()
        self._digest = xxhash.xxh3_64_intdigest(surface.get_buffer())

    def look(self) -> None:
        if window() is not self._surface or self._surface.get_size() != self._copy.get_size():
            return
        digest = xxhash.xxh3_64_intdigest(self._surface.get_buffer())
        if digest != self._digest:
            self._digest = digest
            self._changed |= self._pixels() != self._first

    def description(self) -> dict[str, Any]:
        changed = np.packbits(self._changed).tobytes() if self._changed.any() else b""
        return {"first": self._copy, "changed": changed}

    def _pixels(self) -> Any:
        """By row."""
        surface = self._surface
        if surface.get_bytesize() == 4:  # which is many times faster
            rows = np.frombuffer(surface.get_buffer().raw, np.uint32)
            return rows.reshape(surface.get_height(), -1)[:, : surface.get_width()]
        return sys.modules["pygame"].surfarray.array2d(surface).T


def window() -> Any:
    """pygame's, if there is one."""
    pygame = sys.modules.get("pygame")
    return pygame.display.get_surface() if pygame else None
