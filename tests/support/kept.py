"""Real runs that keep episodes, and the `render` command."""

from pathlib import Path

import gymnasium as gym
import pytest
from click.testing import CliRunner

import wandb_gym_bridge
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._record.run_process import render_process, render_thread
from wandb_gym_bridge._transport import routing

from ..record.envs import Walk, walk

ODD = "=a</script><b>'&"
NAN = {"fault": "reward", "at": 3}


def render(*arguments, status=0):
    done = CliRunner().invoke(main, ["render", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def videos(output):
    return [Path(line).name for line in output.splitlines() if line.endswith(".mp4")]


def backdate(folder, run_id):
    """So that it is the earlier of two jobs that start within one second."""
    return folder.rename(folder.with_name(f"offline-run-20200101_000000-{run_id}"))


class Training:
    """A job that is under way. It renders nothing itself."""

    def __init__(self, runs, run_id, env, first_step, options):
        self._runs = runs
        self._run = runs.init(id=run_id, mode="offline", **options)
        self._step = first_step
        self.env = gym.make(env) if isinstance(env, str) else env
        self.folder = Path(self._run.dir).parent

    def play(self, *episodes):
        """Each is its pay, None for a failure, or `walk`'s arguments. They are 100 steps apart."""
        for episode in episodes:
            wandb_gym_bridge.set_step(self._step)
            self._step += 100
            if not isinstance(episode, dict):
                episode = NAN if episode is None else {"pay": episode}
            walk(self.env, **episode)
            slicing.flush(routing.routes().targets[0])

    def evaluate(self, *episodes):
        """This method's name gives the phase."""
        self.play(*episodes)

    def finish(self):
        self._run.finish()
        self._runs.started.remove(self._run)
        return self.folder


def own_env(name, **members):
    """One that is filmed."""
    return type(name, (Walk,), members)()


@pytest.fixture
def begin(runs, monkeypatch):
    monkeypatch.setattr(render_thread.RenderQueue, "add", lambda *_: None)
    monkeypatch.setattr(render_process, "HUNG_SECONDS", 200.0)
    wandb_gym_bridge.configure(record=True, record_envs="*", record_budget=100)

    def begin(run_id="abc", env="Walk-v0", first_step=100, **options):
        return Training(runs, run_id, env, first_step, options)

    return begin


@pytest.fixture
def train(begin):
    """A whole job. Returns its folder."""

    def train(episodes, run_id="abc", evaluations=(), **options):
        training = begin(run_id, **options)
        training.play(*episodes)
        training.evaluate(*evaluations)
        return training.finish()

    return train
