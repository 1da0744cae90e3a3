"""Before 2.52, Ray kills an actor that is dropped with no notice."""

import os
import signal

import pytest
import ray

from .test_record import FAR, paying, play, recording  # noqa: F401

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver", "recording")]


@ray.remote(**FAR)
class Player:
    def play(self, version):
        ray.__version__ = version
        self.env = paying(2)
        play(self.env, 1)
        return os.getpid()


@pytest.mark.parametrize(("version", "is_named"), [("2.51.0", True), ("2.52.0", False)])
def test_the_warning_names_the_version_that_is_needed(runs, run, said, version, is_named):
    player = Player.remote()
    os.kill(ray.get(player.play.remote(version)), signal.SIGKILL)
    runs.finish(run)
    assert ("install Ray 2.52 or later" in said.one_warning()) == is_named
