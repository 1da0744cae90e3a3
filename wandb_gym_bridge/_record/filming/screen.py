"""Takes what a `render` would show to a person, without a window, a wait or a printed line."""

import io
import os
import time
from typing import Any

import numpy as np

from . import figures, pygame_objects, text
from .figures import Figures
from .substitutes import Replacements

_OPENCV_WINDOWS = (
    *("namedWindow", "moveWindow", "resizeWindow", "destroyWindow", "destroyAllWindows"),
    *("setWindowTitle", "setWindowProperty", "setMouseCallback", "startWindowThread"),
)
_NO_KEY = -1


class Screen:
    """For one call."""

    def __init__(self, env_figures: Figures) -> None:
        self.shown: Any = None  # an image
        self.would_block = False  # until a person had closed the figure
        self._figures = env_figures
        self._printed = io.StringIO()
        # The originals, as the substitutes are not yet in place.
        self._sleep = time.sleep
        self._system = os.system

    def replacements(self) -> Replacements:
        pygame_waits = dict.fromkeys(("wait", "delay"), lambda millis: self._wait(millis / 1000))
        return {
            "sys": {"stdout": self._printed},
            "builtins": {"input": lambda _prompt="": ""},
            "os": {"system": self._run_command},
            "time": {"sleep": self._wait},
            "pygame.time": pygame_waits,
            "pygame.display": dict.fromkeys(("flip", "update"), self._show_window),
            "matplotlib._pylab_helpers": {"Gcf": self._figures},
            "matplotlib.figure": {"Figure.show": lambda figure, **_: self._show_figure(figure)},
            "matplotlib.pyplot": {
                "show": self._show_pyplot,
                "pause": lambda _seconds: self._show_pyplot(block=False),
                "new_figure_manager": figures.new_manager,
                **dict.fromkeys(("ion", "ioff", "draw", "draw_if_interactive"), _nothing),
                **dict.fromkeys(("ginput", "waitforbuttonpress"), _nothing),
            },
            "cv2": {
                "imshow": self._show_bgr,
                "getWindowProperty": lambda *_: 1.0,  # it is open
                **dict.fromkeys(("waitKey", "waitKeyEx", "pollKey"), lambda *_, **__: _NO_KEY),
                **dict.fromkeys(_OPENCV_WINDOWS, _nothing),
            },
            "PIL.Image": {"Image.show": lambda image, *_, **__: self._show(image.convert("RGB"))},
            "plotly.io": {"show": _nothing},
            "plotly.basedatatypes": {"BaseFigure.show": _nothing},
            "IPython.display": dict.fromkeys(("display", "clear_output"), _nothing),
        }

    def printed(self) -> Any:
        """As an image, or None."""
        return text.image_of(self._printed.getvalue())

    def _show(self, image: Any) -> None:
        self.shown = image

    def _show_window(self, *_areas: Any) -> None:
        window = pygame_objects.window()
        if window is not None:
            self.shown = pygame_objects.image_of(window)

    def _show_figure(self, figure: Any) -> None:
        self.shown = figures.image_of(figure)  # now, as the env may close it next

    def _show_pyplot(self, *_args: Any, block: bool | None = None) -> None:
        self.would_block = block is not False
        figure = self._figures.current()
        if figure is not None:
            self._show_figure(figure)

    def _show_bgr(self, _window: str, image: Any) -> None:
        pixels = np.array(image)
        if pixels.dtype == np.uint16:
            pixels = (pixels >> 8).astype(np.uint8)
        elif pixels.dtype.kind == "f":
            pixels = (pixels.clip(0, 1) * 255).astype(np.uint8)
        if pixels.ndim == 2:
            pixels = pixels[..., np.newaxis]
        self.shown = pixels[..., [0, 0, 0] if pixels.shape[2] == 1 else [2, 1, 0]]

    def _wait(self, seconds: float) -> None:
        """A wait after the picture is for a person. One before it may be for the picture."""
        if self.shown is None and not self._printed.tell():
            self._sleep(seconds)

    def _run_command(self, command: str) -> int:
        return 0 if command in ("clear", "cls") else self._system(command)


def _nothing(*_args: Any, **_kwargs: Any) -> None:
    pass
