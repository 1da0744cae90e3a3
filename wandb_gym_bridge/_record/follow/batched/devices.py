"""Where a batch's arrays lie: in numpy, or on one of torch's devices."""

import contextlib
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

Array = Any  # numpy's, or a tensor


class Device:
    """The host. `xp` has the functions that numpy and torch share."""

    xp: Any = np
    itemsize = 8

    def zeros(self, *shape: int) -> Array:
        return np.zeros(shape)

    def array(self, values: Any) -> Array:
        return np.asarray(values)

    def holds_numbers(self, value: Any) -> bool:
        """Whether it is an array of real numbers or flags that lies here already."""
        return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"

    def is_floating(self, array: Array) -> bool:
        return bool(array.dtype.kind == "f")

    def is_boolean(self, array: Array) -> bool:
        return bool(array.dtype.kind == "b")

    def to_host(self, array: Array) -> Any:
        """The only call that waits for the device. The result may share the array's memory."""
        return array

    def unobserved(self) -> AbstractContextManager[Any]:
        """For all our work on these arrays, so that no mode of the script's affects it."""
        return np.errstate(all="ignore")


class _TorchDevice(Device):
    itemsize = 4

    def __init__(self, tensor: Array) -> None:
        self.xp = sys.modules["torch"]
        self._device = tensor.device

    def zeros(self, *shape: int) -> Array:
        return self.xp.zeros(shape, dtype=self.xp.float32, device=self._device)

    def array(self, values: Any) -> Array:
        return self.xp.as_tensor(values, device=self._device)

    def holds_numbers(self, value: Any) -> bool:
        is_here = isinstance(value, self.xp.Tensor) and value.device == self._device
        return is_here and not value.is_complex()

    def is_floating(self, array: Array) -> bool:
        return bool(array.is_floating_point())

    def is_boolean(self, array: Array) -> bool:
        return array.dtype is self.xp.bool

    def to_host(self, array: Array) -> Any:
        return array.cpu().numpy()

    @contextlib.contextmanager
    def unobserved(self) -> Iterator[None]:
        """A tensor that is made in inference mode cannot be written outside it.

        That holds for ours, and for those that a library makes when we are the first to ask.
        """
        with self.xp.inference_mode(False), self.xp.no_grad():
            yield


def device_of(array: Array) -> Device:
    is_tensor = isinstance(array, getattr(sys.modules.get("torch"), "Tensor", ()))
    return _TorchDevice(array) if is_tensor else Device()
