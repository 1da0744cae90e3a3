"""What the tracker asks of a capture."""

from __future__ import annotations

import abc
import contextlib
import importlib
import io
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar

import cloudpickle

from ..trace import Trace

_DEFAULT_RATE = 30.0


class NoCapture(Exception):
    """Its text is the cause and the cure."""


class Capture(abc.ABC):
    """For one env. If a method raises, the tracker turns to that env's next capture."""

    name: ClassVar[str]
    replays: ClassVar = False  # whether a state is of use only with all those before it
    setup = b""

    @abc.abstractmethod
    def begin(self, env: Any, trace: Trace) -> bool:
        """Just after a reset. False to leave this episode out."""

    @abc.abstractmethod
    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int] | None:
        """The state after a reset or a step, and its size. None to keep no more of the episode."""

    def seal(self, trace: Trace) -> bool:
        """Add the large parts to an episode that is being kept. False if it cannot be shown."""
        trace.setup = trace.store(self.setup)
        return True

    def last_state(self, env: Any) -> Any:
        """For a crash in an episode that was not kept to its end, if the capture can give one."""
        return None


def steps_per_second(env: Any) -> float:
    config = vars(env).get("config")  # highway-env's `render_fps` is twice its real rate
    rate = config.get("policy_frequency") if isinstance(config, dict) else None
    return float(rate or env.metadata.get("render_fps") or _DEFAULT_RATE)


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes a module of a class of its own, such as pygame's lazy ones."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not ModuleType and issubclass(type(value), ModuleType):
            return importlib.import_module, (value.__name__,)
        return super().reducer_override(value)


def setup_of(player: Any) -> bytes:
    """With the code of any class that the script defines."""
    file = io.BytesIO()
    with script_by_value():
        CodePickler(file).dump(player)
    return file.getvalue()


@contextlib.contextmanager
def script_by_value() -> Iterator[None]:
    """A spawned worker has the script under a name that the render process cannot import."""
    script = sys.modules.get("__mp_main__")
    if script is None or script.__name__ != "__mp_main__":
        yield
        return
    cloudpickle.register_pickle_by_value(script)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(script)
