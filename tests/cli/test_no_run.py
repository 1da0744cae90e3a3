"""`run --record` on a script that starts no run."""

import pytest

RUN = "-m", "wandb_gym_bridge", "run", "--record"
# What the launcher does, with a shorter wait.
HEADER = """\
import os, subprocess, sys, time
os.environ["WANDB_GYM_BRIDGE_RECORD"] = "1"
from wandb_gym_bridge._wiring import launched
launched.RUN_SECONDS = {seconds}
launched.start([])
"""

pytestmark = pytest.mark.once


def test_it_is_told_while_it_runs_and_only_once(scripts):
    code = "time.sleep(3); print('trained', file=sys.stderr)"
    done = scripts.run(code, HEADER.format(seconds=0.1), warnings=["has not called wandb.init"])
    assert done.stderr.endswith("trained\n")


def test_it_is_not_told_if_a_child_has_started_a_run(scripts):
    code = "launched.Path(os.environ[launched._RUN_FLAG]).touch(); time.sleep(3)"
    scripts.run(code, HEADER.format(seconds=1))


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("1 / 0", 1),
        ("import sys; sys.exit('no such file')", 1),
        ("import argparse; argparse.ArgumentParser().parse_args(['--typo'])", 2),
    ],
)
def test_one_that_died_before_its_run_is_told_nothing(scripts, code, status):
    scripts.python(*RUN, scripts.write(code, header=""), status=status)
