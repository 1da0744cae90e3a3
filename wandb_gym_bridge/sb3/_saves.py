"""Tells our callback whenever its model is saved, by whichever callback."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from .._core import patching, process_state


class _Listeners(weakref.WeakKeyDictionary[Any, "weakref.WeakMethod[Callable[[Path], None]]"]):
    """By model. Nothing is put on the model, as SB3 would save that too."""


def follow(model: BaseAlgorithm, listener: Callable[[Path], None]) -> None:
    process_state.of(_Listeners)[model] = weakref.WeakMethod(listener)
    if patching.active:
        patching.wrap(BaseAlgorithm, "save", patching.after(_saved, "follow a saved model"))


def leave(model: BaseAlgorithm) -> None:
    process_state.of(_Listeners).pop(model, None)


def _saved(model: BaseAlgorithm, path: Any, *_args: Any, **_kwargs: Any) -> None:
    reference = process_state.of(_Listeners).get(model)
    listener = reference() if reference else None
    if listener and isinstance(path, str | os.PathLike):  # else it is an open file
        listener(Path(path if Path(path).suffix else f"{path}.zip"))  # as SB3 names it
