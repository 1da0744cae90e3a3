"""For RLlib's new API stack. Importing this loads Ray."""

from ._callback import VideoCallback

__all__ = ["VideoCallback"]
