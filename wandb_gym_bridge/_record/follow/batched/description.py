"""What a reader tells of its env once, as it stays the same from one step to the next."""

from typing import NamedTuple

from .devices import Device
from .pictures import Pictures


class Description(NamedTuple):
    name: str
    envs: int
    device: Device
    longest_episode: int  # in steps, as far as that is known
    pictures: Pictures
    resets_in_step: bool = False  # that ends an episode
    declares_terms: bool = False  # and its reasons to end, in the groups that `outcomes.py` names
