"""Every use of a private name of wandb, so that a wandb release costs one edit."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

from .._core import files, patching
from .._core.guard import guarded
from .._core.patching import Function

_INIT_MODULE = "wandb.sdk.wandb_init"
_ENDING = "deliver the run's last videos"
_FOLLOW = "follow the run"
# `wandb.watch` leaves rows of these open, but the script did not ask for them.
WATCH_PREFIXES = ("gradients/", "parameters/")


class RunListener(Protocol):
    """What the script does with one run."""

    preempting: bool
    tensorboard: dict[str, str]  # each folder that the run syncs, and its `root_logdir`

    def log(self, original: Function, *args: Any, **kwargs: Any) -> Any: ...
    def summary_written(self, keys: Iterable[str]) -> None: ...


class Listener(Protocol):
    """What happens in wandb."""

    def monitor(self) -> None: ...
    def run_starting(self) -> None: ...
    def run_started(self, run: Any, flagged: bool) -> None: ...
    def run_ending(self, run: Any, exit_code: int | None = None) -> None: ...
    def run_ended(self, run: Any) -> None: ...
    def end_all(self, exit_code: int | None = None) -> None: ...
    def all_ended(self) -> None: ...
    def session_where(self, matches: Callable[[Any], bool]) -> RunListener | None: ...


class _ThisThread(threading.local):
    flagged = False  # the `wandb.init` under way has `monitor_gym=True`
    is_delivering = False  # so what it logs is not the script's


_thread = _ThisThread()


def hook(wandb: ModuleType, listener: Listener) -> None:
    init_class = importlib.import_module(_INIT_MODULE)._WandbInit
    run_class = importlib.import_module("wandb.sdk.wandb_run").Run
    summary_class = importlib.import_module("wandb.sdk.wandb_summary").Summary

    def monitor() -> None:
        # Inside init the live run, if any, is the previous one.
        if sys._getframe(1).f_globals.get("__name__") == _INIT_MODULE:
            _thread.flagged = True
        else:
            listener.monitor()

    def init_begins(*_args: Any, **_kwargs: Any) -> None:
        _thread.flagged = False  # an init that failed may have left it set
        listener.run_starting()

    def wrap_init(original: Function) -> Function:
        def init(*args: Any, **kwargs: Any) -> Any:
            run = original(*args, **kwargs)
            if patching.active:
                with guarded("follow the new run"):
                    listener.run_started(run, _thread.flagged)
            return run

        return init

    def session_where(matches: Callable[[Any], bool]) -> RunListener | None:
        return None if _thread.is_delivering else listener.session_where(matches)

    def wrap_log(original: Function) -> Function:
        def log(run: Any, *args: Any, **kwargs: Any) -> Any:
            if session := session_where(lambda each: each is run):
                return session.log(original, *args, **kwargs)
            return original(run, *args, **kwargs)

        return log

    def summary_written(summary: Any, record: Any) -> None:
        if session := session_where(lambda run: run.summary is summary):
            session.summary_written([item.key[0] for item in record.update])

    def preempting(run: Any) -> None:
        if session := session_where(lambda each: each is run):
            session.preempting = True

    def syncing(run: Any, logdir: str, save: bool = True, root_logdir: str = "") -> None:
        if session := session_where(lambda each: each is run):
            session.tensorboard[logdir] = root_logdir

    # `wandb.gym` is a lazy loader with its own copy of the name.
    for owner in (wandb.gym, importlib.import_module("wandb.integration.gym")):
        owner.monitor  # noqa: B018 - loads it
        patching.replace(owner, "monitor", monitor)
    patching.wrap(run_class, "_log", wrap_log)
    patching.wrap(run_class, "mark_preempting", patching.before(preempting, _FOLLOW))
    patching.wrap(run_class, "_tensorboard_callback", patching.before(syncing, _FOLLOW))
    patching.wrap(summary_class, "_update", patching.before(summary_written, _FOLLOW))
    patching.wrap(run_class, "_finish", _around(listener.run_ending, listener.run_ended, 1))
    patching.wrap(wandb, "teardown", _around(listener.end_all, listener.all_ended, 0))
    patching.wrap(init_class, "__init__", patching.after(init_begins, "follow wandb.init"))
    patching.wrap(init_class, "init", wrap_init)
    if hasattr(init_class, "make_disabled_run"):  # before it existed, `init` made those too
        patching.wrap(init_class, "make_disabled_run", wrap_init)


def _around(begin: Function, end: Function, subjects: int) -> Callable[[Function], Function]:
    """For a function that ends runs, whose `subjects` first arguments precede `exit_code`."""

    def ending(*args: Any, **kwargs: Any) -> None:
        begin(*args[: subjects + 1], **{k: v for k, v in kwargs.items() if k == "exit_code"})

    before = patching.before(ending, _ENDING)
    after = patching.after(lambda *args, **_: end(*args[:subjects]), _ENDING)
    return lambda original: after(before(original))


def was_started_here(run: Any) -> bool:
    """False for no run, and for one that a child process got from its parent."""
    return run is not None and run._init_pid == os.getpid()


def is_live_here(run: Any) -> bool:
    return was_started_here(run) and not run.disabled


def become_delivery_thread() -> None:
    _thread.is_delivering = True


def write_row(run: Any, data: dict[str, Any], step: int | None = None, *, commit: bool) -> None:
    """Past every wrapper of `log`: to other tools, too, these are not the script's rows."""
    inspect.unwrap(type(run)._log)(run, data, step, commit)


def current_step(run: Any) -> int | None:
    """After a resume or a fork, some versions know it only once something is logged."""
    return None if run._settings._shared else int(run.step)


def upload(run: Any, file: Path, suffix: str, key: str, caption: str) -> Any:
    """Send a file now, and return the `wandb.Video` that stands for it in rows."""
    import wandb

    # wandb reads a whole file to hash it, so it is shown an empty one, and told the truth after.
    empty, handed = files.draft_in(file.parent, ".mp4"), files.draft_in(file.parent, suffix)
    try:
        empty.touch()
        video = wandb.Video(str(empty), caption=caption, format="mp4")
        try:
            os.link(file, handed)
        except OSError:
            shutil.copyfile(file, handed)
        video._path, video._is_tmp = str(handed), True  # so it is moved, and never symlinked
        video._sha256, video._size = files.sha256(file), file.stat().st_size
        video.bind_to_run(run, key, "summary")
        return video
    finally:
        for path in (empty, handed):
            with contextlib.suppress(OSError):
                path.unlink()


def as_list(run: Any, videos: list[Any], key: str) -> Any:
    """Given the list itself, wandb would upload each file again."""
    return type(videos[0]).seq_to_json(videos, run, key, 0)


def digests_of_videos(values: Iterable[Any]) -> set[str]:
    video_class = sys.modules["wandb"].Video
    return {vars(value).get("_sha256", "") for value in values if isinstance(value, video_class)}


def read_summary(run: Any) -> dict[str, Any]:
    return dict(run.summary._as_dict())


def guest_settings() -> tuple[dict[str, Any], bool]:
    """For adding to a run, and whether they leave its exit code, log and metadata as they are."""
    known = sys.modules["wandb"].Settings.model_fields
    guest = {"x_primary": False, "x_update_finish_state": False}
    silent = {
        "console": "off",
        "save_code": False,
        "disable_git": True,
        "disable_job_creation": True,
    }
    silent.update(x_disable_meta=True, x_disable_stats=True, x_save_requirements=False)
    settings = {name: value for name, value in {**guest, **silent}.items() if name in known}
    return settings, guest.keys() <= known.keys()


def has_failed(run: Any, exit_code: int | None) -> bool:
    return bool(exit_code or (run._hooks and run._hooks.exit_code))


def log_arguments(data: Any, step: Any = None, commit: Any = None) -> tuple[Any, Any, Any]:
    """The signature of `Run._log`."""
    return data, step, commit


def tensorboard_is_patched() -> bool:
    return bool(patched("tensorboard"))


def ignores_steps(run: Any) -> bool:
    return tensorboard_is_patched() or bool(run._settings._shared)


def step_keys(tensorboard: dict[str, str]) -> set[str]:
    """Before 0.28.2, wandb puts a folder's path below its root before `global_step` too."""
    from packaging.version import Version  # not at the top, where every child would pay for it

    if not tensorboard or Version(sys.modules["wandb"].__version__) >= Version("0.28.2"):
        return {"global_step"}
    folder, root = list(tensorboard.items())[-1]
    root = root or os.path.commonpath([os.path.abspath(each) for each in tensorboard])
    return {"global_step", Path(os.path.relpath(folder, root), "global_step").as_posix()}


def is_patched(summary_writer: Any) -> bool:
    """Whether this TensorBoard writer told the run that was live, if any, of its folder."""
    event_writer = getattr(summary_writer.file_writer, "event_writer", None)
    return type(event_writer).__module__.startswith("wandb.")


def patched(integration: str) -> list[list[str]]:
    return sys.modules["wandb"].patched[integration]  # type: ignore[no-any-return]
