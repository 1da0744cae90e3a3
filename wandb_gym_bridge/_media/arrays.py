"""Tells a numpy array without importing numpy, for modules that the plain import loads."""

import sys


def is_array(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)
