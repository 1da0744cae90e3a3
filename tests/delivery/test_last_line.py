"""The line at the run's end."""

import contextlib

import gymnasium as gym
import pytest

import wandb_gym_bridge

from ..support.clips import deliver
from ..support.envs import Tiny, play, record


def test_counts_per_key(runs, run, said):
    deliver(1)
    deliver(2)
    deliver(3, "eval")
    runs.finish(run)
    assert said.lines == ["3 videos delivered (videos: 2, eval/videos: 1)."]


def test_no_recorder(runs, run, said):
    runs.finish(run)
    assert "records nothing by itself" in said.lines[0]
    assert 'env = gymnasium.wrappers.RecordVideo(env, "videos")' in said.lines[0]


def test_no_render_mode(runs, run, said):
    with contextlib.suppress(ValueError):  # from gymnasium 0.29 the recorder refuses the env
        record(env=Tiny(render_mode=None))
    runs.finish(run)
    assert 'render_mode="rgb_array"' in said.lines[0]


def test_a_trigger_that_never_fired(runs, run, said):
    record(episode_trigger=lambda _: False)
    runs.finish(run)
    assert "trigger never fired" in said.lines[0]


@pytest.mark.parametrize(("setting", "delivered"), [("quiet", 1), ("disabled", 0)])
def test_silent_settings(runs, said, setting, delivered):
    wandb_gym_bridge.configure(**{setting: True})
    for flag in (False, True):
        run = runs.init(monitor_gym=flag)
        record()
        stored = runs.finish(run)
    assert len(stored.videos) == delivered
    assert said.lines == []


class Tensor:
    """Stands for one of torch, which most stacks lack."""


@pytest.mark.needs("gymnasium>=1")
@pytest.mark.filterwarnings("ignore:.*Recording stopped", "ignore:.*zero frames")
@pytest.mark.parametrize(("image", "cause"), [(None, "gave None"), (Tensor(), ".cpu().numpy()")])
def test_a_render_that_gives_no_array(runs, run, said, image, cause):
    """IsaacGymEnvs #194."""
    env = Tiny()
    env.render = lambda: image
    record(env=env)
    runs.finish(run)
    assert cause in said.lines[0]
    assert "render_mode" not in said.lines[0]


@pytest.mark.once
@pytest.mark.needs("pygame-ce")
def test_the_suggested_recorder_runs_as_pasted(runs, run, said):
    env = gym.make("CartPole-v1")
    runs.finish(run)
    run, names = runs.init(), {"env": env}
    exec(said.lines[0].partition("Add: ")[2], names)
    play(names["env"])
    assert runs.finish(run).names == ["rl-video-episode-0.mp4"]


@pytest.mark.once
def test_a_process_that_was_not_reached_and_the_suggested_cure(scripts, runs, run, said):
    program = "from tests.support.envs import record; record('out')"
    scripts.python("-c", program)
    runs.finish(run)
    assert "a process that the bridge did not reach" in said.lines[0]
    run = runs.init()
    exec(said.lines[0].partition("add: ")[2], {"wandb_gym_bridge": wandb_gym_bridge})
    scripts.python("-c", program)
    assert runs.finish(run).names == ["rl-video-episode-0.mp4"]
