"""Brings the episodes of a run in W&B, or of a zip, into the cache as a job's folder has them."""

import concurrent.futures
import contextlib
import hashlib
import inspect
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import click
import filelock

from .._core import files
from .._record.storage import archive
from . import cache
from .kept_runs import NoRun, Say

_RUN = re.compile(r"([^/]+)/([^/]+)/(?:sweeps/[^/]+/(?=runs/))?(?:(runs|sweeps)/)?([^/]+)(?:/.*)?")
_JOB = r"run-\d{8}_\d{6}-[^/\\:]+?"
_ZIP = re.compile(rf"(?:{archive.FOLDER}/)?(?P<job>{_JOB})\.\w{{8}}\.zip")
_STAMP = "stamp"  # tells which zips a job's folder was made of


def as_local(names: Sequence[str], say: Say) -> list[str]:
    """Each address in W&B, and each zip, is replaced by folders. Raises `NoRun`."""
    local: list[str] = []
    for name in names:
        try:
            if os.path.isfile(name):
                local.append(str(_unpacked(Path(name))))
            elif not os.path.exists(name) and (address := _address_in(name)):
                local += map(str, _fetched(name, address, say))
            else:
                local.append(name)
        except (OSError, ValueError) as error:
            raise NoRun(f"Could not open {name}: {error}.") from None
    return local


def _address_in(name: str) -> re.Match[str] | None:
    """Of a URL only the path counts, so the API key goes only where wandb is set to send it."""
    if name.startswith(("http://", "https://")):
        found = _RUN.fullmatch(unquote(urlsplit(name).path).strip("/"))
        if not (found and found[3]):
            raise NoRun(f"{name} is not the address of a run or a sweep.")
        return found
    found = _RUN.fullmatch(name)
    is_path = name.startswith(".") or os.path.isdir(name.partition("/")[0])
    return found if found and not is_path and name.count("/") == 2 + bool(found[3]) else None


def _unpacked(path: Path) -> Path:
    named = _ZIP.fullmatch(path.name)
    job = cache.folder() / "zips" / files.sha256(path)[:24] / (named["job"] if named else "job")
    if not job.is_dir():
        _replace_job(job, [path], "")
    return job


def _fetched(name: str, address: re.Match[str], say: Say) -> list[Path]:
    entity, project, kind, own_id = address.groups()
    homes = []
    try:
        for run in _runs_at(f"{entity}/{project}/{own_id}", is_sweep=kind == "sweeps"):
            home = _fetch_run(run)
            if home:
                homes.append(home)
            elif kind == "sweeps":
                say(f"Run {run.name} has no episodes in W&B.")
    except (OSError, NoRun):
        raise
    except Exception as error:  # wandb's own differ by its version
        raise NoRun(_explained(name, error)) from None
    if not homes:
        raise NoRun(
            f"{name} has no episodes in W&B. They go up under --record, from a run's third minute "
            "or at its end, unless it has --no-upload-episodes. An offline run needs `wandb sync`."
        )
    return homes


def _runs_at(path: str, is_sweep: bool) -> list[Any]:
    import wandb

    api: Any = wandb.Api()
    with contextlib.redirect_stdout(sys.stderr):  # wandb 0.19 prints, which would spoil --json
        return list(api.sweep(path).runs) if is_sweep else [api.run(path)]


def _explained(name: str, error: Exception) -> str:
    said = " ".join(str(error).split())[:300].rstrip(".")
    if re.search("api.?key|log ?in|unauthori|401", said, re.IGNORECASE):
        return f"Could not fetch {name}, as you are not logged in to W&B. Run `wandb login`."
    if re.search("not find|not found|404", said, re.IGNORECASE):
        return (
            f"There is no folder {name}, and W&B has no such run or sweep that you may see. "
            "For a server of your own, set WANDB_BASE_URL."
        )
    return f"Could not fetch {name} from W&B ({type(error).__name__}: {said})."


def _fetch_run(run: Any) -> Path | None:
    """A folder of its jobs' folders, as wandb has them on disk. None if it has no episodes."""
    has_pattern = "pattern" in inspect.signature(run.files).parameters
    listed = run.files(pattern=f"{archive.FOLDER}/%") if has_pattern else run.files(per_page=500)
    by_job = defaultdict[str, list[Any]](list)
    for file in listed:
        if found := _ZIP.fullmatch(file.name):
            by_job[found["job"]].append(file)
    if not by_job:
        return None
    home = cache.folder() / "runs" / hashlib.sha256(run.url.encode()).hexdigest()[:24]
    home.mkdir(0o700, parents=True, exist_ok=True)
    with filelock.FileLock(home / "lock"):
        for job, zips in by_job.items():
            stamp = repr(sorted((each.name, each.size, each.md5, each.updated_at) for each in zips))
            if not (home / job / _STAMP).is_file() or (home / job / _STAMP).read_text() != stamp:
                with tempfile.TemporaryDirectory(dir=home) as scratch:
                    paths = [_download(each, run.name, Path(scratch)) for each in zips]
                    _replace_job(home / job, paths, stamp)
    return home


def _download(file: Any, run_name: str, folder: Path) -> Path:
    """wandb tells no progress, so that is read from the size of what it has written."""
    if file.size > archive.MAX_BYTES:
        raise NoRun(f"{file.name} is over the limit of {archive.MAX_BYTES // 10**6:,} MB.")
    label = f"Fetching {run_name} ({file.size / 1e6:.1f} MB)"
    path = folder / str(file.name)
    pool = concurrent.futures.ThreadPoolExecutor(1)
    download = pool.submit(file.download, str(folder), replace=True)
    pool.shutdown(wait=False)
    with click.progressbar(length=file.size, label=label, file=sys.stderr) as bar:
        written = 0
        while concurrent.futures.wait([download], 0.1).not_done:
            earlier, written = written, path.stat().st_size if path.exists() else 0
            bar.update(written - earlier)
        download.result().close()
        bar.update(file.size - written)
    return path


def _replace_job(job: Path, zips: list[Path], stamp: str) -> None:
    job.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = files.draft_in(job.parent)
    try:
        for path in zips:
            archive.unpack(path, draft / "episodes")
        (draft / _STAMP).write_text(stamp)
        shutil.rmtree(job, ignore_errors=True)
        files.replace(draft, job)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
