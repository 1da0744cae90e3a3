"""Runs real programs, and reads what the bridge said in them."""

import os
import re
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
TIMEOUT = 240
HEADER = """\
import wandb_gym_bridge
import wandb
from tests.support.envs import *
"""


def bridge_lines(stderr):
    return [line for line in stderr.splitlines() if "wandb_gym_bridge: " in line]


def bridge_warnings(stderr):
    return [line for line in bridge_lines(stderr) if "WARNING" in line]


def assert_warnings(stderr, patterns):
    found = bridge_warnings(stderr)
    assert len(found) == len(patterns), stderr
    for pattern, line in zip(patterns, found, strict=True):
        assert re.search(pattern, line), stderr


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


@dataclass
class Finished:
    stdout: str
    stderr: str


class Scripts:
    """A program gets `run_id` as its run's id, and fails its test by any unexpected warning."""

    def __init__(self, server, run_id):
        self.server, self.run_id = server, run_id
        self.processes = []

    @property
    def stored(self):
        return self.server.runs[self.run_id]

    def write(self, code, header=HEADER):
        Path("script.py").write_text(header + textwrap.dedent(code))
        return "script.py"

    def start(self, *arguments, env=None):
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "WANDB_RUN_ID": self.run_id}
        environment.pop("WANDB_SERVICE", None)  # that of the tests' own runs
        environment.update(env or {})
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={name: value for name, value in environment.items() if value is not None},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # so that a test can send Ctrl-C to its whole group
        )
        self.processes.append(process)
        return process

    def finish(self, process, status=0, warnings=(), stdin=None):
        stdout, stderr = process.communicate(stdin, timeout=TIMEOUT)
        assert process.returncode == status, stdout + stderr
        assert_warnings(stderr, warnings)
        return Finished(stdout, stderr)

    def python(self, *arguments, env=None, **expected):
        return self.finish(self.start(*arguments, env=env), **expected)

    def run(self, code, header=HEADER, **options):
        return self.python(self.write(code, header), **options)
