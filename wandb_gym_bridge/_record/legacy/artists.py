"""Notes which parts of an env's figures its `render` changes."""

from typing import Any

Mark = tuple[int, str]  # the number of an artist, and an attribute of it

# What drawing a figure changes by itself.
_CACHES = {"_stale", "_renderer", "_imcache", "_transforms", "_transformed_path", "stale_callback"}
_LINE_CACHES = {"_invalidx", "_invalidy", "_x", "_y", "_xy", "_x_filled", "_path", "_subslice"}


class Figures:
    def __init__(self) -> None:
        self.artists: list[Any] = []
        self.marks: set[Mark] = set()
        self._before: list[dict[str, Any]] = []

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
