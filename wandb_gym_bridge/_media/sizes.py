"""Scales frames. Pixels that are enlarged much stay sharp."""

import numpy as np
from PIL import Image

from .frames import Frame

MIN_WIDTH = 320  # so that a line of text fits under the picture


def at_height(frame: Frame, height: int) -> Frame:
    return _scaled(frame, height / len(frame))


def at_least_min_width(frame: Frame) -> Frame:
    width = frame.shape[1]
    return frame if width >= MIN_WIDTH else _scaled(frame, -(-MIN_WIDTH // width))


def _scaled(frame: Frame, times: float) -> Frame:
    image = Image.fromarray(frame)
    size = max(1, round(image.width * times)), round(image.height * times)
    how = Image.Resampling.NEAREST if times >= 2 else Image.Resampling.LANCZOS
    return np.asarray(image.resize(size, how))
