"""Which library, in which versions, is hooked where."""

import importlib
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

from ..._core import patching
from ..._core.guard import guarded, warn
from ..._transport import status
from ..._transport.status import Fact
from . import adapters, advice, registry, save_video, wrapper_patches, writer_patches
from .names import names_used

Version = tuple[int, ...]


class Role(NamedTuple):
    """What a recorder is: a writer, a wrapper, or both."""

    adapter: adapters.Adapter
    writes: bool = True
    wraps: bool = True


_RECORD_VIDEO = Role(adapters.Adapter())
_VECTOR = Role(adapters.VectorAdapter())
_PETTINGZOO = Role(adapters.PettingZooAdapter())
_SB3 = Role(adapters.Sb3Adapter())
_VIDEO_RECORDER = Role(adapters.LegacyAdapter(), wraps=False)
_LEGACY_WRAPPER = Role(adapters.LegacyAdapter(), writes=False)
_LEGACY_SB3 = Role(adapters.LegacySb3Adapter(), writes=False)


class Recorder(NamedTuple):
    library: str
    since: Version
    before: Version | None  # None: later versions are tried with this adapter too
    name: str
    role: Role

    @property
    def full_name(self) -> str:
        return f"{self.library}.{self.name}"


_MONITORING = "wrappers.monitoring.video_recorder.VideoRecorder"
RECORDERS = (
    Recorder("gym", (0, 21), None, _MONITORING, _VIDEO_RECORDER),
    Recorder("gym", (0, 21), None, "wrappers.RecordVideo", _LEGACY_WRAPPER),
    Recorder("gymnasium", (0, 26), (1, 0), _MONITORING, _VIDEO_RECORDER),
    Recorder("gymnasium", (0, 26), (1, 0), "wrappers.RecordVideo", _LEGACY_WRAPPER),
    Recorder("gymnasium", (0, 28), (1, 0), "experimental.wrappers.RecordVideoV0", _RECORD_VIDEO),
    Recorder("gymnasium", (1, 0), None, "wrappers.RecordVideo", _RECORD_VIDEO),
    Recorder("gymnasium", (1, 2, 1), None, "wrappers.vector.RecordVideo", _VECTOR),
    Recorder("stable_baselines3", (1, 0), (2, 4), "common.vec_env.VecVideoRecorder", _LEGACY_SB3),
    Recorder("stable_baselines3", (2, 4), None, "common.vec_env.VecVideoRecorder", _SB3),
    Recorder("pettingzoo", (1, 27), None, "utils.wrappers.RecordVideo", _PETTINGZOO),
    Recorder("pettingzoo", (1, 27), None, "utils.wrappers.RecordVideoParallel", _PETTINGZOO),
)
LIBRARIES = tuple(dict.fromkeys(recorder.library for recorder in RECORDERS))
# Hooked when imported themselves, because they load moviepy.
_SAVE_VIDEO_MODULES = ("gym.utils.save_video", "gymnasium.utils.save_video")


def hook() -> None:
    for library in LIBRARIES:
        patching.when_imported(library, _hook_library)
    for module in _SAVE_VIDEO_MODULES:
        patching.when_imported(module, save_video.hook)
    patching.when_imported("moviepy", advice.check_moviepy)
    registry.hook()


def survey(library: ModuleType) -> Iterator[tuple[Recorder, type | str]]:
    """Each recorder for this version, with its class or with why it does not fit."""
    from packaging import version as versions

    try:
        version = versions.Version(library.__version__).release
    except versions.InvalidVersion:  # a build from source, so most likely a new one
        version = (sys.maxsize,)
    for recorder in RECORDERS:
        in_range = recorder.since <= version and (not recorder.before or version < recorder.before)
        if recorder.library == library.__name__ and in_range:
            yield recorder, _resolve(recorder)


def misfits(library: ModuleType, found: list[tuple[Recorder, type | str]]) -> list[str]:
    if not found and library.__name__ != "pettingzoo":  # which had no recorder at first
        return ["it is too old"]
    return [f"{recorder.name} {cls}" for recorder, cls in found if isinstance(cls, str)]


def _hook_library(library: ModuleType) -> None:
    if library.__name__ not in LIBRARIES:
        return  # an alias, as in sys.modules["gym"] = some_other_module
    found = list(survey(library))
    reasons = misfits(library, found)
    if reasons:
        message = (
            f"{library.__name__} {library.__version__} is unsupported ({'; '.join(reasons)}), "
            "so those videos are not uploaded. Install a version that the README lists, "
            "or call wandb_gym_bridge.watch(folder)."
        )
        warn(message)
        status.lasting_facts()[Fact.UNSUPPORTED] = message
        status.note(Fact.UNSUPPORTED, message)
    for recorder, cls in found:
        if not isinstance(cls, str):
            with guarded("hook", recorder.full_name):
                _hook_class(cls, recorder.role)


def _hook_class(cls: type, role: Role) -> None:
    if role.writes:
        writer_patches.hook(cls, role.adapter)
    if role.wraps and role.writes:
        wrapper_patches.hook(cls, role.adapter)
    elif role.wraps:
        wrapper_patches.hook_legacy(cls, role.adapter)


def _resolve(recorder: Recorder) -> type | str:
    module, _, name = recorder.full_name.rpartition(".")
    try:
        cls: type = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        return "is gone"
    adapter = recorder.role.adapter
    methods: set[str] = set()
    attributes: set[str] = set()
    if recorder.role.writes:
        methods |= {adapter.capture, adapter.stop}
        attributes |= adapter.attributes
    if recorder.role.wraps:
        methods |= {adapter.step, "reset", "close"}
        attributes |= {"recording", "step_id", "name_prefix"}
    if not recorder.role.writes:
        methods |= {"start_video_recorder", "close_video_recorder"}
    missing = {name for name in methods if not callable(getattr(cls, name, None))}
    missing |= attributes - names_used(cls.__mro__)
    return f"has no {', '.join(sorted(missing))}" if missing else cls
