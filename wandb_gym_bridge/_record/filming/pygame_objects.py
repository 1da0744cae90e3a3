"""Reads pygame's window, and keeps an env that has drawn with pygame as copyable as it was."""

import copyreg
import sys
from collections.abc import Sequence
from typing import Any

from . import substitutes
from .substitutes import Namespace

_FONT_SIZE_BY_HEIGHT = 1.45  # of pygame's default font


class _ClockThatNeverWaits:
    def __init__(self, clock: Any) -> None:
        self._clock = clock

    def tick(self, framerate: float = 0) -> int:
        return int(self._clock.tick())

    tick_busy_loop = tick

    def __getattr__(self, name: str) -> Any:
        return getattr(self._clock, name)


def stop_clocks(namespaces: Sequence[Namespace]) -> None:
    """Until the call ends. `Clock.tick` itself cannot be replaced."""
    if "pygame" in sys.modules:
        for namespace in namespaces:
            for name, value in list(namespace.items()):
                if _is_pygames(type(value), "Clock"):
                    substitutes.swap(namespace, name, _ClockThatNeverWaits(value))


def window() -> Any:
    """Its surface, if there is one."""
    display = sys.modules.get("pygame.display")
    return display.get_surface() if display else None


def image_of(surface: Any) -> Any:
    return sys.modules["pygame"].surfarray.array3d(surface).swapaxes(0, 1)


def is_surface(value: Any) -> bool:
    return _is_pygames(type(value), "Surface")


def allow_copies() -> None:
    """Of what a `render` leaves in its env. The pickles name only pygame."""
    pygame = sys.modules.get("pygame")
    if pygame is None or pygame.Surface in copyreg.dispatch_table:
        return
    copyreg.pickle(pygame.Surface, _reduce_surface)
    copyreg.pickle(type(pygame.time.Clock()), _reduce_clock)
    if font := sys.modules.get("pygame.font"):
        copyreg.pickle(font.FontType, _reduce_font)


def _reduce_surface(surface: Any) -> Any:
    image = sys.modules["pygame"].image
    return image.fromstring, (image.tostring(surface, "RGBA"), surface.get_size(), "RGBA")


def _reduce_clock(_clock: Any) -> Any:
    return sys.modules["pygame"].time.Clock, ()


def _reduce_font(font: Any) -> Any:
    """Its file is not known, so the copy is pygame's default font."""
    return type(font), (None, round(font.get_height() * _FONT_SIZE_BY_HEIGHT))


def _is_pygames(kind: type, name: str) -> bool:
    # Before 2.1.3, a clock's class names no module.
    return kind.__name__ == name and kind.__module__.startswith(("pygame", "builtins"))
