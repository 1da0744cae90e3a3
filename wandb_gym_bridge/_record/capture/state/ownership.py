"""Tells an env's own code, which is searched, from that of other libraries."""

import sys
from types import BuiltinFunctionType
from typing import Any

from ... import apis
from ...apis.inspecting import path_of
from ..modules import is_users, module_of

_NEUTRAL_BASES = {
    *("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"),
    *("gymnasium.utils.ezpickle.EzPickle", "gym.utils.ezpickle.EzPickle"),
    *apis.BASES,
}
_INCURIOUS = {"PIL", "cv2", "gym", "gymnasium", "matplotlib", "numpy", "pandas", "pygame", "torch"}
_INCURIOUS |= sys.stdlib_module_names


class Ownership:
    """Own code is the user's, and that of the libraries which define the env."""

    def __init__(self, env_class: type) -> None:
        own_bases = [base for base in env_class.__mro__ if not is_neutral(base)]
        self._libraries = {base.__module__.partition(".")[0] for base in own_bases}
        self._own: dict[str, bool] = {}  # by module
        self._plain: dict[type, bool] = {}

    def is_own(self, code: Any) -> bool:
        module = module_of(code)
        if module not in self._own:
            self._own[module] = module.partition(".")[0] in self._libraries or is_users(module)
        return self._own[module]

    def is_wholly_own(self, cls: type) -> bool:
        """Whether no other library's code runs on its instances."""
        return all(is_neutral(base) or self.is_own(base) for base in cls.__mro__)

    def is_plain(self, cls: type) -> bool:
        """Whether it is own, and its instances are no more than their attributes and items."""
        if cls not in self._plain:
            bases = [base for base in cls.__mro__ if base is not dict and not is_neutral(base)]
            is_own = all(self.is_own(base) and not _is_compiled(base) for base in bases)
            self._plain[cls] = is_own and bool(bases)
        return self._plain[cls]


def is_neutral(cls: type) -> bool:
    """Whether it is a base that calls only those methods which other code names."""
    return path_of(cls) in _NEUTRAL_BASES


def is_incurious(module: str) -> bool:
    """Whether its code reads nothing of an env that it is given."""
    return module.partition(".")[0] in _INCURIOUS


def _is_compiled(cls: type) -> bool:
    return type(vars(cls).get("__new__")) is BuiltinFunctionType
