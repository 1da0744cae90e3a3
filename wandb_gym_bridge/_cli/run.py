"""`run`: this process becomes plain `python`, whose start-up installs the bridge."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

import click

from .._core import settings


def _check(_context: click.Context, option: click.Parameter, text: str | None) -> str | None:
    if text is not None:
        try:
            settings.KINDS[str(option.name)].parse(str(option.name), text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None
    return text


def _settings_options(command: Any) -> Any:
    for setting in reversed(dataclasses.fields(settings.Settings)):
        flag = f"--{setting.name.replace('_', '-')}"
        kind = setting.metadata["kind"]
        meaning = setting.metadata["help"].replace("`", "")
        if kind is settings.SWITCH:
            option = click.option(flag, help=meaning, is_flag=True)
        else:
            option = click.option(flag, help=meaning, callback=_check, metavar=kind.metavar)
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as with python -m.")
@click.option(
    "--watch",
    multiple=True,
    type=click.Path(file_okay=False, resolve_path=True),
    help="Also deliver the videos that appear under this folder. Implies --monitor-all.",
)
@_settings_options
@click.argument("program")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run(
    program: str,
    arguments: tuple[str, ...],
    is_module: bool,
    watch: tuple[str, ...],
    **options: str | bool | None,
) -> None:
    """Run a Python program, unmodified, and upload its videos to its W&B run.

    For a script that records no videos itself: wandb-gym-bridge run --record train.py
    """
    options["monitor_all"] = options["monitor_all"] or bool(watch)
    search_path = [str(Path(__file__).with_name("bootstrap")), os.environ.get("PYTHONPATH")]
    environment = {
        **os.environ,
        **{settings.variable(name): str(value) for name, value in options.items() if value},
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "_WANDB_GYM_BRIDGE_LAUNCH": json.dumps({"prefix": sys.prefix, "watch": watch}),
    }
    target = ["-m", program] if is_module else [program]
    command = [sys.executable, *target, *arguments]
    if os.name == "nt":  # there, exec would hand the console back at once
        child = subprocess.Popen(command, env=environment)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the program's to handle
        sys.exit(child.wait())
    os.execve(sys.executable, command, environment)
