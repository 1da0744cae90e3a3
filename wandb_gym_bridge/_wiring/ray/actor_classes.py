"""Patches on the methods of a class that Ray makes actors of."""

import inspect

from ..._core import patching
from ..._core.patching import MakeWrapper
from . import cluster


def wrap(cls: type, name: str, make_wrapper: MakeWrapper) -> None:
    """Ray's subclass holds each method as it was. A worker may load that before it loads us."""
    original = inspect.unwrap(getattr(cls, name))
    patching.wrap(cls, name, make_wrapper)
    pending: list[type] = cls.__subclasses__() if cluster.is_worker() else []
    while pending:
        subclass = pending.pop()
        pending += subclass.__subclasses__()
        if name in vars(subclass) and inspect.unwrap(vars(subclass)[name]) is original:
            patching.replace(subclass, name, getattr(cls, name))
