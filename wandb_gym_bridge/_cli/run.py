"""`run`: this process becomes plain `python`, whose start-up installs the bridge."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from .. import _settings

_HELP = {
    "key": "A template for the key, such as '{phase}/{prefix}'.",
    "monitor_all": "Monitor every run, even without monitor_gym=True.",
    "own_row": "Give every clip a history row of its own.",
    "quiet": "Print no hints and no end-of-run line.",
    "disabled": "Upload nothing.",
    "stream": "Encode frames as they come.",
    "max_height": "With --stream, scale taller frames down to this.",
    "min_interval": "The least seconds between uploads under one key.",
    "max_megabytes": "The most megabytes of video per run.",
    "remove_files": "Remove a video's file once wandb has its own copy.",
    "best_worst_of": "Of every this many episodes, keep the best and the worst.",
}


def _check(_context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        try:
            _settings.KINDS[str(option.name)].parse(str(option.name), text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
    return text


def _settings_options(command: Any) -> Any:
    for name, kind in reversed(_settings.KINDS.items()):
        how: dict[str, Any] = (
            {"is_flag": True} if kind is _settings.SWITCH else {"callback": _check}
        )
        command = click.option(f"--{name.replace('_', '-')}", help=_HELP[name], **how)(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as with python -m.")
@click.option(
    "--watch",
    multiple=True,
    type=click.Path(file_okay=False, resolve_path=True),
    help="Also deliver the mp4s that appear under this folder. Implies --monitor-all.",
)
@_settings_options
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(
    program: str,
    arguments: tuple[str, ...],
    is_module: bool,
    watch: tuple[str, ...],
    **settings: str | bool | None,
) -> None:
    """Run a Python program, unmodified, with the bridge installed."""
    settings["monitor_all"] = settings["monitor_all"] or bool(watch)
    search_path = [str(Path(__file__).with_name("bootstrap")), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        **{_settings.variable(name): str(value) for name, value in settings.items() if value},
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "_WANDB_GYM_BRIDGE_LAUNCH": json.dumps({"prefix": sys.prefix, "watch": watch}),
    }
    command = [sys.executable, *["-m"] * is_module, program, *arguments]
    if os.name == "nt":  # there, exec would hand the console back at once
        child = subprocess.Popen(command, env=environment)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the program's to handle
        sys.exit(child.wait())
    os.execve(sys.executable, command, environment)
