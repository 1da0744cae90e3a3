"""What we ask of a run through private names of wandb."""

import contextlib
import inspect
import itertools
import os
import shutil
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from packaging.version import Version

from .._core import files

_WATCH_PREFIXES = ("gradients/", "parameters/")
_TENSORBOARD_MODULE = "wandb.integration.tensorboard.log"


class Definition(NamedTuple):
    """What one call to `define_metric` said."""

    name: str = ""  # a key, or the start of some and "*"
    step_metric: str | None = None
    step_sync: bool = False
    hidden: bool = False
    has_summary: bool = False

    @classmethod
    def of(cls, record: Any) -> "Definition":
        return cls(
            name=record.name or record.glob_name,
            step_metric=record.step_metric or None,
            step_sync=record.options.step_sync,
            hidden=record.options.hidden,
            has_summary=record.HasField("summary"),
        )


def write_row(run: Any, data: dict[str, Any], step: int | None = None, *, commit: bool) -> None:
    """Past every wrapper of `log`: to other tools, too, these are not the script's rows."""
    inspect.unwrap(type(run)._log)(run, data, step, commit)


def load_serializers() -> None:
    """An old wandb imports pandas when it first serializes a value, on whichever thread."""
    sys.modules["wandb.util"].is_pandas_data_frame(None)


def first_step(run: Any) -> int | None:
    """The step of the next row, for a job that has not logged yet. None in shared mode."""
    if run._settings._shared:
        return None
    if _service_has_step(run):
        # The service looks up where a run resumed only for a request. This one leaves no row.
        empty = sys.modules["wandb.proto.wandb_internal_pb2"].PartialHistoryRequest()
        empty.action.flush = False
        run._interface._publish_partial_history(empty)
    return int(run.step)


def open_step(run: Any) -> int | None:
    """The step of the open row, if wandb can tell."""
    return int(run.step) if _service_has_step(run) and not run._settings._shared else None


def knows_steps(run: Any) -> bool:
    """Whether the steps that we count are those that the rows get on the server."""
    if run._settings._shared or (run.offline and run.settings.resume):
        return False
    return _service_has_step(run) or not _tensorboard_is_patched()


def _service_has_step(run: Any) -> bool:
    """Up to 0.27.1, `run.step` counts calls: also discarded ones, and no row of TensorBoard's."""
    return "_step" not in vars(run)


def is_from_watch(data: Mapping[str, Any], step: Any, commit: Any) -> bool:
    """`wandb.watch` leaves rows open, but the script did not ask for them."""
    is_open = commit is False and step is None and bool(data)
    return is_open and all(key.startswith(_WATCH_PREFIXES) for key in data)


def is_from_tensorboard() -> bool:
    """Whether the call to `log` that is under way is wandb's own, for a TensorBoard event."""
    callers = itertools.islice(traceback.walk_stack(sys._getframe(1)), 5)
    return any(f.f_globals.get("__name__") == _TENSORBOARD_MODULE for f, _ in callers)


def upload(run: Any, file: Path, suffix: str, key: str, caption: str) -> Any:
    """Send a file now, and return the `wandb.Video` that stands for it in rows."""
    # wandb reads a whole file to hash it, so it is shown an empty one, and told the truth after.
    empty = files.draft_in(file.parent, ".mp4")
    handed = files.draft_in(file.parent, suffix)
    try:
        empty.touch()
        video = sys.modules["wandb"].Video(str(empty), caption=caption, format="mp4")
        try:
            os.link(file, handed)
        except OSError:
            shutil.copyfile(file, handed)
        video._path = str(handed)
        video._is_tmp = True  # so it is moved, and never symlinked
        video._sha256 = files.sha256(file)
        video._size = file.stat().st_size
        video.bind_to_run(run, key, "summary")
        return video
    finally:
        for path in (empty, handed):
            with contextlib.suppress(OSError):
                path.unlink()


def set_caption(video: Any, caption: str) -> None:
    """wandb reads it each time that it puts the video in a row or the summary."""
    video._caption = caption


def as_list(run: Any, videos: list[Any], key: str) -> Any:
    """Given the list itself, wandb would upload each file again."""
    return type(videos[0]).seq_to_json(videos, run, key, 0)


def digests_of_videos(values: Iterable[Any]) -> set[str]:
    video_class = sys.modules["wandb"].Video
    return {vars(value).get("_sha256", "") for value in values if isinstance(value, video_class)}


def name_and_config(run: Any) -> tuple[str, dict[str, Any]]:
    """Safe on any thread, as it asks the service nothing."""
    return str(run._settings.run_name or ""), dict(run._config._items)


def read_summary(run: Any) -> dict[str, Any]:
    return dict(run.summary._as_dict())


def print_one_more_key(run: Any) -> None:
    """At a run's end, a newer wandb prints only the first ten keys of its history and summary."""
    for limit in ("max_end_of_run_history_metrics", "max_end_of_run_summary_metrics"):
        if getattr(run._settings, limit, 0) > 0:
            setattr(run._settings, limit, getattr(run._settings, limit) + 1)


def settings_for_adding() -> tuple[dict[str, Any], bool]:
    """For adding to a run, and whether they leave its exit code, log and metadata as they are."""
    known = sys.modules["wandb"].Settings.model_fields
    options = {"x_primary": False, "x_update_finish_state": False}
    silent = {
        "console": "off",
        "save_code": False,
        "x_save_requirements": False,
        "disable_git": True,
        "disable_job_creation": True,
        "x_disable_meta": True,
        "x_disable_stats": True,
    }
    settings = {name: value for name, value in {**options, **silent}.items() if name in known}
    return settings, options.keys() <= known.keys()


def log_arguments(data: Any, step: Any = None, commit: Any = None) -> tuple[Any, Any, Any]:
    """The signature of `Run._log`."""
    return data, step, commit


def _tensorboard_is_patched() -> bool:
    return bool(sys.modules["wandb"].patched["tensorboard"])


def ignores_steps(run: Any) -> bool:
    return _tensorboard_is_patched() or bool(run._settings._shared)


def step_keys(tensorboard: dict[str, str]) -> set[str]:
    """Before 0.28.2, wandb puts a folder's path below its root before `global_step` too."""
    if not tensorboard or Version(sys.modules["wandb"].__version__) >= Version("0.28.2"):
        return {"global_step"}
    folder, root = list(tensorboard.items())[-1]
    root = root or os.path.commonpath([os.path.abspath(each) for each in tensorboard])
    return {"global_step", Path(os.path.relpath(folder, root), "global_step").as_posix()}


def is_patched(summary_writer: Any) -> bool:
    """Whether this TensorBoard writer told the run that was live, if any, of its folder."""
    event_writer = getattr(summary_writer.file_writer, "event_writer", None)
    return type(event_writer).__module__.startswith("wandb.")
