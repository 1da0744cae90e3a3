"""Benchmarks run offline, in a temporary folder, and print Markdown."""

import contextlib
import io
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


def seconds(work):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def ratios(measure, rounds):
    """Of with to without. Rounds are short and many, so that the machine's noise cancels."""
    found = []
    for number in range(rounds + 1):
        times = {ours: measure(ours) for ours in (bool(number % 2), not number % 2)}
        found.append(times[True] / times[False])
    return found[1:]  # the first warms up


def peak_megabytes(pid):
    """Linux only. `ru_maxrss` will not do, as a new process inherits its parent's."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()
