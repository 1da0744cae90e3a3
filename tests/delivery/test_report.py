"""The line at the run's end."""

import contextlib

import pytest

import wandb_gym_bridge

from ..support.clips import deliver
from ..support.envs import Tiny, record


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
