"""`record` in Ray's tasks and actors, on a node that has its own folders and clocks."""

import functools
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import pytest
import ray

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process.render_queue import RenderQueue
from wandb_gym_bridge._transport.notices import notices
from wandb_gym_bridge._transport.ray import child

from ..support.envs import Tiny, play
from ..support.kept import render, videos
from ..support.scripts import wait_until
from ..support.video import shades
from .kept import Kept

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver", "recording")]
FAR = {"resources": {"far": 0.1}, "num_cpus": 0}


@pytest.fixture
def recording(driver, monkeypatch):
    monkeypatch.setattr(RenderQueue, "add", lambda *_: None)
    wandb_gym_bridge.configure(record=True, record_envs="Tiny")


def paying(*returns):
    """Its episodes have those returns."""
    return Tiny(length=2, rewards=[each / 2 for each in returns])


@ray.remote(**FAR)
def task(*returns):
    gym.make("CartPole-v1")  # by which a worker of an earlier test learns of `record`
    play(paying(*returns), len(returns))
    return os.getpid()


@ray.remote(**FAR)
class Player:
    def play(self, *returns):
        self.env = paying(*returns)
        play(self.env, len(returns))
        return os.getpid()

    def play_for(self, seconds):
        """Returns the count of episodes, and the longest that one took."""
        took = []
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            start = time.monotonic()
            self.play(1)
            took.append(time.monotonic() - start)
            time.sleep(0.05)
        return took

    def play_in_children(self, *returns):
        makers = [functools.partial(paying, each) for each in returns]
        self.envs = gym.vector.AsyncVectorEnv(makers)
        self.envs.reset()
        for _ in range(2):
            self.envs.step([0] * len(returns))

    def be_impatient(self):
        child.PATIENCE_SECONDS = 1

    def hang(self):
        time.sleep(600)

    def leave(self):
        ray.actor.exit_actor()


def test_a_worker_that_is_stopped_in_any_way_loses_nothing(runs, run):
    idle, busy, dropped, leaving, staying = players = [Player.remote() for _ in range(5)]
    once = task.options(max_retries=0)
    ray.get([each.play.remote() for each in players])
    ray.get(idle.play.remote(2, 4))
    ray.kill(idle)
    ray.get(busy.play.remote(8, 16))
    busy.hang.remote()
    ray.kill(busy)
    ray.get(dropped.play.remote(32, 64))
    del dropped, players
    ray.get(leaving.play.remote(128, 256))
    leaving.leave.remote()
    ray.get(ray.remote(max_calls=1, **FAR)(task._function).remote(512, 1024))
    ray.get([once.remote(2048), staying.play.remote(4096)])
    stored = runs.finish(run)
    returns = [2**power for power in range(1, 13)]
    Kept().assert_has(returns)
    assert stored.curve("episodes/return")


def test_steps_and_phases_are_those_of_the_drivers_calls(runs, run):
    player = Player.remote()
    for step in (100, 200):
        wandb_gym_bridge.set_step(step)
        ray.get(player.play.remote(step))
        with wandb_gym_bridge.evaluation():
            ray.get(player.play.remote(-step))
    wandb_gym_bridge.set_step(300)
    runs.finish(run)
    kept = Kept()
    assert [(each.step, each.score) for each in kept.episodes()] == [(100, 100), (200, 200)]
    assert [(each.step, each.score) for each in kept.episodes(True)] == [(100, -100), (200, -200)]
    assert abs(kept.episodes()[0].time - time.time()) < 300


def test_the_users_own_env_renders_on_the_driver_without_trust(cluster, runs, run):
    ray.get(Player.remote().play.remote(3))
    runs.finish(run)
    (name,) = videos(render(Kept().folder.parent, "--best", "--no-strip", "--out", "out"))
    assert set(shades(next(Path("out").rglob(name)).read_bytes())) == {0, 1, 2}


@pytest.mark.parametrize("is_killed", [True, False])
def test_the_processes_of_a_workers_vector_env(cluster, runs, run, is_killed):
    player = Player.remote()
    ray.get(player.play_in_children.remote(2, 4, 8))
    if is_killed:
        ray.kill(player)
    runs.finish(run)
    Kept().assert_has([2, 4, 8])
    ray.kill(player)
    assert not list(Path(cluster.far_folder).glob(".wandb-gym-bridge-*"))


def test_a_worker_that_dies_loses_only_its_last_seconds(runs, run, said):
    player = Player.remote()
    pid = ray.get(player.play.remote(2, 4))
    wait_until(lambda: list(Path().glob("**/episodes/*.zip")) and Kept().tally().count == 2)
    os.kill(pid, signal.SIGKILL)
    runs.finish(run)
    Kept().assert_has([2, 4])
    assert "dead or stuck" in said.one_warning()


def test_a_relay_that_is_stuck_holds_up_sampling_once_and_loses_nothing(runs, run):
    player = Player.remote()
    ray.get([player.be_impatient.remote(), player.play.remote(1)])
    relay = notices().relay.ask(os.getpid)
    os.kill(relay, signal.SIGSTOP)
    try:
        took = ray.get(player.play_for.remote(5))
    finally:
        os.kill(relay, signal.SIGCONT)
    assert sum(seconds >= 1 for seconds in took) <= 1
    assert len(took) > 5
    runs.finish(run)
    Kept().assert_has([1] * (len(took) + 1))
