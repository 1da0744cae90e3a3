"""`doctor`: says what is installed, and tries each recorder."""

import dataclasses
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import click

from .._core import files, settings
from .._delivery import leftovers
from .._delivery.last_line import how_to_send

_TIMEOUT_SECONDS = 300
_DISTRIBUTIONS = (
    *("wandb-gym-bridge", "wandb", "gymnasium", "gym", "stable-baselines3", "pettingzoo"),
    *("ray", "moviepy", "imageio-ffmpeg", "numpy", "wrapt"),
)


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for a bug report.")
@click.option(
    "--env",
    "env_ids",
    multiple=True,
    metavar="ID",
    help="In place of the recorders, try --record on this env, and write a PNG of its views. "
    "Write MODULE:ID if a module has to be imported first.",
)
@click.option("--record-envs", metavar="NAMES", help="As for `run`.")
def doctor(as_json: bool, env_ids: tuple[str, ...], record_envs: str | None) -> None:
    """Check the installation, with no account or network. Exits with 1 if a check fails."""
    if record_envs:
        settings.update({"record_envs": record_envs})
    checks = [*_check_surroundings(), *_run_checks(env_ids)]
    report: dict[str, Any] = {
        "ok": all(check["ok"] for check in checks),
        "versions": {
            "python": platform.python_version(),
            "system": f"{platform.system()} {platform.machine()}",
            **{name: _version(name) for name in _DISTRIBUTIONS},
        },
        "settings": dataclasses.asdict(settings.current()),
        "checks": checks,
    }
    click.echo(json.dumps(report, indent=2) if as_json else _as_text(report))
    sys.exit(0 if report["ok"] else 1)


def _check_surroundings() -> Iterator[dict[str, Any]]:
    """The user's own variables and folder, which the trial runs do not see."""
    misspelt = " ".join(settings.unknown_variables())
    if misspelt:
        yield result("variables", misspelt, "Rename or unset it.")
    else:
        yield result("variables", "none is misspelt")
    root = Path(os.environ.get("WANDB_DIR") or os.curdir).absolute()
    try:
        _write_under(root)
    except OSError as error:
        cure = "Make room there, or point WANDB_DIR at a folder that you can write."
        yield result("outbox", f"cannot be written in {root}: {error.strerror}", cure)
        return
    yield result("outbox", f"can be written in {root}")
    left = list(leftovers.find(root))
    for run, clips in left:
        cure = f"Resume that run. {how_to_send(run)}"
        yield result("killed jobs", f"{run} left {clips} clips", cure)
    if not left:
        yield result("killed jobs", "none left clips there")


def _write_under(root: Path) -> None:
    nearest = next(folder for folder in (root, *root.parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix=files.PREFIX, dir=nearest) as folder:
        Path(folder, "trial").write_text("trial")


def result(name: str, detail: str, cure: str = "") -> dict[str, Any]:
    """A check that has failed has a cure."""
    check = {"name": name, "ok": not cure, "detail": detail}
    if cure:
        check["cure"] = cure
    return check


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def _run_checks(env_ids: tuple[str, ...]) -> list[dict[str, Any]]:
    """In a process of their own, which sees no W&B variable and so no key."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("WANDB_")}
    environment.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")
    for name in ("stream", "record", "record_envs"):
        environment[settings.variable(name)] = str(getattr(settings.current(), name) or "")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
            environment[f"WANDB_{name}"] = folder
        results = Path(folder, "results.jsonl")
        results.touch()
        command = [sys.executable, "-m", f"{__package__}.checks", str(results), *env_ids]
        try:
            done = subprocess.run(
                command, env=environment, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            crash = f"exit code {done.returncode}: {last_words}" if done.returncode else ""
        except subprocess.TimeoutExpired:
            crash = f"no end after {_TIMEOUT_SECONDS} s"
        checks = [json.loads(line) for line in results.read_text().splitlines()]
    if crash:
        cure = "Reinstall the library that it names, or the next one to be checked."
        checks.append(result("the checks' process", crash, cure))
    return checks


def _as_text(report: dict[str, Any]) -> str:
    lines = []
    for section in ("versions", "settings"):
        lines.append(section.title())
        lines += [f"  {name:<19}{value}" for name, value in report[section].items()]
        lines.append("")
    lines.append("Checks")
    for check in report["checks"]:
        verdict = click.style("ok  ", "green") if check["ok"] else click.style("FAIL", "red")
        lines.append(f"  {verdict}  {check['name']}: {check['detail']}")
        if not check["ok"]:
            lines.append(f"        {check['cure']}")
    return "\n".join([*lines, "", "All is well." if report["ok"] else "Some checks failed."])
