"""Gives an env's `render` a pyplot of its own, with no windows and none of the script's figures."""

import importlib
import io
import sys
from collections import OrderedDict
from typing import Any

import numpy as np
from PIL import Image


class Figures:
    """For one env. It stands for `Gcf`, the class in which pyplot keeps the open figures."""

    def __init__(self) -> None:
        self._registry: Any = None
        self.env: Any = None  # during a call

    def __getattr__(self, name: str) -> Any:
        if self._registry is None:
            self._registry = self._new_registry()
        return getattr(self._registry, name)

    def current(self) -> Any:
        """The figure that a person would be looking at, if there is one."""
        opened = self._open()
        return opened[-1] if opened else next(iter(held_by(self.env)), None)

    def close_unused(self, *, keep_current: bool) -> None:
        """A person would have closed their windows, and an env may open one for each frame."""
        opened = self._open()
        unused = opened[:-1] if keep_current else opened
        held = held_by(self.env) if unused else []
        for figure in unused:
            if figure not in held:
                self._registry.destroy_fig(figure)

    def forget(self) -> None:
        self._registry = None

    def _open(self) -> list[Any]:
        """The current one comes last."""
        managers = self._registry.figs.values() if self._registry else ()
        return [manager.canvas.figure for manager in managers]

    def _new_registry(self) -> type:
        """It begins with the figures that the env made before our first call."""
        shared = sys.modules["matplotlib._pylab_helpers"].Gcf._original
        held = held_by(self.env)
        own = {n: each for n, each in shared.figs.items() if each.canvas.figure in held}
        return type("Gcf", (shared,), {"figs": OrderedDict(own)})


def new_manager(number: Any, *args: Any, FigureClass: Any = None, **kwargs: Any) -> Any:
    """As `pyplot.new_figure_manager`, whatever the backend."""
    figure = (FigureClass or sys.modules["matplotlib.figure"].Figure)(*args, **kwargs)
    canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figure)
    return sys.modules["matplotlib.backend_bases"].FigureManagerBase(canvas, number)


def is_figure(value: Any) -> bool:
    return hasattr(type(value), "savefig")


def held_by(env: Any) -> list[Any]:
    """The figures that the env, or a part of it such as a viewer, holds or has an artist in."""
    artist = getattr(sys.modules.get("matplotlib.artist"), "Artist", None)
    if artist is None:
        return []
    values = list(vars(env).values())
    for part in values.copy():
        if type(part).__dictoffset__ and not issubclass(type(part), (artist, type)):
            values += object.__getattribute__(part, "__dict__").values()
    figures = [each.figure for each in values if issubclass(type(each), artist)]
    return list(filter(is_figure, figures))


def image_of(figure: Any) -> Any:
    file = io.BytesIO()
    figure.savefig(file, format="tiff", dpi=figure.dpi, bbox_inches=figure.bbox_inches)
    return np.asarray(Image.open(file).convert("RGB"))
