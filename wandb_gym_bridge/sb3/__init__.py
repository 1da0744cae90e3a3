"""For Stable-Baselines3. Importing this loads it, and torch."""

from ._callback import WandbCallback
from ._normalization import load_vec_normalize

__all__ = ["WandbCallback", "load_vec_normalize"]
