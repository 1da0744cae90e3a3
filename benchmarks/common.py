"""Benchmarks run offline, in a temporary folder, and print Markdown."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile

os.environ.update(
    WANDB_MODE="offline",
    WANDB_SILENT="true",
    WANDB_CONSOLE="off",
    WANDB_ERROR_REPORTING="false",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # or Ray swaps 127.0.0.1 for the outward address
    SDL_VIDEODRIVER="dummy",
    SDL_AUDIODRIVER="dummy",
    PYTHONWARNINGS="ignore",
)


@contextlib.contextmanager
def scratch_folder():
    previous = os.getcwd()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(previous)


def in_new_process(script, *arguments):
    """Run `script --measure ARGUMENTS`, whose last line of output is JSON."""
    command = [sys.executable, script, "--measure", *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
