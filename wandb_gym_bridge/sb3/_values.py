"""Turns what SB3's logger was given into what a W&B row can hold."""

import numbers
import sys
from typing import Any

import numpy as np
import wandb
from stable_baselines3.common.logger import Figure, HParam, Image, Video
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from .._delivery.session import Session
from .._media.frames import FrameConverter, as_array
from .._sources.log_video import log_video


def for_row(session: Session, key: str, value: Any) -> Any:
    """As W&B's own type. None for a value that goes to the run by another way."""
    if isinstance(value, numbers.Real | str):
        return value
    if isinstance(value, Video):  # as any clip, it joins the next row, which is this one
        batches = as_array(value.frames).swapaxes(0, 1)
        log_video((_picture(batch, "NCHW") for batch in batches), key, value.fps, None)
        return None
    if isinstance(value, HParam):
        hparams = dict(value.hparam_dict)
        session.thread.tell(lambda: session.run.config.setdefaults(hparams))
        return None
    if isinstance(value, Image):
        if isinstance(value.image, str):
            return wandb.Image(value.image)
        import PIL.Image  # given an array, wandb would stretch its contrast

        pixels = FrameConverter(key)(_picture(as_array(value.image), value.dataformats))
        return wandb.Image(PIL.Image.fromarray(pixels))
    if isinstance(value, Figure):
        image = wandb.Image(value.figure)
        pyplot = sys.modules.get("matplotlib.pyplot")
        if value.close and pyplot:
            pyplot.close(value.figure)
        return image
    if hasattr(value, "shape"):
        array = as_array(value)
        return array.item() if array.size == 1 else wandb.Histogram(array.ravel().tolist())
    return None  # as for TensorBoard, which shows no other type


def _picture(array: Any, axes: str) -> Any:
    """Height, width and channels, with a batch laid out as a grid."""
    for axis in set("NC") - set(axes.upper()):
        array = array[np.newaxis]
        axes = axis + axes
    return tile_images(array.transpose([axes.upper().index(axis) for axis in "NHWC"]))
