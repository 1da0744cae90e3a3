"""For Stable-Baselines3. Importing this loads it, and torch."""

from ._normalization import load_vec_normalize
from ._wandb_callback import WandbCallback

__all__ = ["WandbCallback", "load_vec_normalize"]
