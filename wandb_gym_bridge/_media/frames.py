"""Turns frames, as envs give them, into the packed RGB that ffmpeg reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core.guard import warn

Frame = NDArray[np.uint8]
CHANNELS = (1, 3, 4)


def as_array(image: Any) -> NDArray[Any]:
    if hasattr(image, "detach"):  # a tensor, perhaps on a GPU, or in a type that numpy lacks
        image = image.detach().cpu()
        if image.is_floating_point():
            image = image.float()
        image = image.numpy()
    array = np.asarray(image)
    is_foreign_float = array.dtype.kind == "V" and "float" in array.dtype.name  # JAX's bfloat16
    return array.astype(np.float32) if is_foreign_float else array


def is_channel_first(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[0] in CHANNELS and shape[2] not in CHANNELS


def is_image(shape: tuple[int, ...]) -> bool:
    """Grey, RGB or RGBA, with its channels first or last."""
    is_channel_last = len(shape) == 3 and shape[2] in CHANNELS
    return 0 not in shape and (len(shape) == 2 or is_channel_last or is_channel_first(shape))


class FrameConverter:
    """For one clip, whose first frame fixes the size."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shape: tuple[int, ...] | None = None
        self._floats_reach_255 = False

    def __call__(self, image: Any) -> Frame:
        """Always a copy, as the env may draw its next frame into the same buffer."""
        frame = as_array(image)
        if not is_image(frame.shape):
            raise ValueError(f"a frame must be a grey, RGB or RGBA image, not {frame.shape}")
        if frame.ndim == 2:
            frame = frame[:, :, None]
        if is_channel_first(frame.shape):
            frame = frame.transpose(1, 2, 0)
        frame = self._to_bytes(frame[:, :, :3])
        if frame.shape[2] == 1:
            frame = np.repeat(frame, 3, axis=2)
        self._shape = self._shape or frame.shape
        return _packed(frame) if frame.shape == self._shape else self._fitted(frame, self._shape)

    def _to_bytes(self, frame: NDArray[Any]) -> Frame:
        if frame.dtype == np.uint8:
            return frame
        if frame.dtype.kind in "fb":
            frame = np.nan_to_num(frame.astype(np.float32))
            if frame.max() > 1.5:
                self._floats_reach_255 = True
            frame = np.rint(frame if self._floats_reach_255 else frame * 255)
        return np.asarray(frame.clip(0, 255), dtype=np.uint8)

    def _fitted(self, frame: Frame, shape: tuple[int, ...]) -> Frame:
        warn(
            f"The frame size changed from {shape[1]}x{shape[0]} to "
            f"{frame.shape[1]}x{frame.shape[0]} during {self._name}. Such frames are cropped "
            "or padded to the first size. Make the env render at one size.",
            topic="frame size",
        )
        fitted = np.zeros(shape, np.uint8)
        overlap = frame[: shape[0], : shape[1]]
        fitted[: overlap.shape[0], : overlap.shape[1]] = overlap
        return fitted


def _packed(frame: Frame) -> Frame:
    if frame.strides[1:] == (3, 1):
        return frame.copy()
    # Otherwise numpy would copy three bytes at a time, which is several times slower.
    packed = np.empty(frame.shape, np.uint8)
    for channel in range(3):
        packed[:, :, channel] = frame[:, :, channel]
    return packed
