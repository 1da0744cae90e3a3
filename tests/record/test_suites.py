"""The robotics suites and highway-env, each against its own pictures."""

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import decode

from .envs import (
    STRIP_HEIGHT,
    assert_drawn_as_by_the_env,
    assert_training_is_unchanged,
    filmed,
    own,
    play,
    replayed,
    traced,
)

pytestmark = pytest.mark.filterwarnings("ignore")  # the suites' own, about their spaces

DM_CONTROL = {"render_kwargs": {"camera_id": 0, "width": 320, "height": 240}}
# For each: its distribution, more arguments, and its true steps a second.
SUITES = {
    "gymnasium_robotics:FetchPickAndPlace-v4": ("gymnasium-robotics", {}, 25),
    "gymnasium_robotics:HandReach-v3": ("gymnasium-robotics", {}, 25),
    "gymnasium_robotics:HandManipulateBlock-v1": ("gymnasium-robotics", {}, 25),
    "gymnasium_robotics:HandManipulateEgg_BooleanTouchSensors-v1": ("gymnasium-robotics", {}, 25),
    "gymnasium_robotics:PointMaze_UMaze-v3": ("gymnasium-robotics", {}, 100),
    "gymnasium_robotics:FrankaKitchen-v1": ("gymnasium-robotics", {}, 12.5),
    "shimmy:dm_control/reacher-easy-v0": ("dm-control", DM_CONTROL, 50),
    "shimmy:dm_control/walker-walk-v0": ("dm-control", DM_CONTROL, 40),
    "metaworld:Meta-World/MT1": (
        "metaworld",
        {"env_name": "reach-v3", "seed": 0, "camera_name": "corner3"},
        80,
    ),
    "highway_env:highway-fast-v0": ("highway-env", {}, 1),
}


def cases(*words):
    return [
        pytest.param(env_id, options, rate, marks=pytest.mark.needs(needs), id=env_id.split(":")[1])
        for env_id, (needs, options, rate) in SUITES.items()
        if any(word in env_id for word in words)
    ]


@pytest.mark.parametrize(("env_id", "options", "rate"), cases(""))
def test_training_is_unchanged_and_the_pictures_are_true(env_id, options, rate, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")  # under "dummy", highway-env draws nothing
    if "highway" not in env_id:  # which would keep a viewer
        options = {**options, "render_mode": "rgb_array"}
    env, traces = assert_training_is_unchanged(lambda: gym.make(env_id, **options), most=5)
    assert traces[0].capture == ("actions" if "highway" in env_id else "poses")
    assert traces[0].steps_per_second == pytest.approx(rate)
    simulator = env.unwrapped
    simulator.render_mode = "rgb_array"
    holder = simulator.physics if "dm_control" in env_id else simulator
    assert_drawn_as_by_the_env(env, traces, None if "highway" in env_id else holder)


@pytest.mark.parametrize(("env_id", "options", "rate"), cases("Fetch", "walker", "MT1", "highway"))
def test_a_video_arrives_and_plays_in_real_time(runs, env_id, options, rate):
    wandb_gym_bridge.configure(record=True)
    env = gym.make(env_id, **options)
    run = runs.init()
    steps = len(play(env, most=max(rate, 3))) - 1
    (upload,) = runs.finish(run).videos
    meta, frames = decode(upload.data)
    assert len(frames) / meta["fps"] == pytest.approx(steps / rate, abs=1.1 / meta["fps"])
    first, last = (frame[:-STRIP_HEIGHT].astype(int) for frame in (frames[0], frames[-1]))
    assert (np.abs(first - last) > 40).sum() > 100
    assert ("succeed" in upload.caption) == any(word in env_id for word in ("Fetch", "MT1"))


@pytest.mark.needs("metaworld")
def test_each_of_meta_worlds_tasks_has_its_name_and_many_envs_share_one_model():
    traces = []
    for task in ("reach-v3", "reach-v3", "drawer-open-v3"):
        env, kept = traced(gym.make("metaworld:Meta-World/MT1", env_name=task))
        play(env, most=2)
        env.close()
        traces += kept
    assert [trace.name for trace in traces] == ["reach-v3", "reach-v3", "drawer-open-v3"]
    assert len(traces[0].pieces) > 10 > 3 > len(traces[0].pieces.keys() - traces[1].pieces.keys())


@pytest.mark.needs("dm-control", "shimmy")
def test_an_env_in_an_adapter_is_counted_once_and_named_for_its_task(runs):
    from dm_control import suite
    from shimmy import DmControlCompatibilityV0

    wandb_gym_bridge.configure(record=True)
    inner = suite.load("cartpole", "balance", task_kwargs={"time_limit": 0.05})
    inner.reset()
    run = runs.init()
    play(DmControlCompatibilityV0(inner))
    (upload,) = runs.finish(run).videos
    assert upload.caption.startswith("cartpole-balance, episode 0, env step 5, 5 steps")


@pytest.mark.needs("highway-env")
@pytest.mark.parametrize("name", ["highway-fast", "merge", "roundabout", "intersection", "parking"])
def test_highway_env_replays_with_the_config_that_the_script_gave_it(name):
    env, traces = traced(f"highway_env:{name}-v0", config={"screen_width": 320})
    env.unwrapped.config["policy_frequency"] = 5
    play(env, 0, most=4)
    env.reset(options={"config": {"simulation_frequency": 10}})
    play(env, most=4)
    env.close()
    assert [replayed(trace) for trace in reversed(traces)] == [t.steps for t in reversed(traces)]
    assert len(traces) == 2


@pytest.mark.needs("highway-env")
def test_a_subclass_of_highway_env_is_filmed_and_never_renders_by_itself(monkeypatch):
    from highway_env.envs import HighwayEnvFast

    monkeypatch.setenv("SDL_VIDEODRIVER", "offscreen")
    env, traces = own(HighwayEnvFast)
    steps = len(play(env, 0, most=3)) - 1
    assert not env.enable_auto_render
    env.close()
    assert len({each.tobytes() for each in filmed(traces[0]).values()}) == steps + 1
