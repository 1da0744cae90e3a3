"""Each clip holds what its own recorder saw."""

import copy
from pathlib import Path

import gymnasium as gym
import pytest

from wandb_gym_bridge import configure

from ...conftest import is_installed
from ...support.clips import caught_up
from ...support.envs import Tiny, always, play, recorded
from ...support.video import shades
from ...support.workers import make_vector, step

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["stock", "stream"])


@both_ways
def test_workers_that_share_a_file_name_each_deliver_their_own(runs, run, stream):
    """ml-agents #3312."""
    configure(stream=stream)
    env_fns = [lambda n=n: recorded("videos", Tiny(first=8 * n, length=1)) for n in range(3)]
    envs = make_vector("async", env_fns=env_fns)
    for _ in range(7 if is_installed("gymnasium>=1") else 4):  # from 1.0, a reset takes a step
        step(envs)
    envs.close()
    found = [(int(v.caption.split("worker ")[1][0]), v.shades) for v in runs.finish(run).videos]
    assert sorted(found) == [(n // 8, [n, n + 1]) for n in range(0, 24, 2)]
    assert len(list(Path("videos").glob(".*"))) == 0


@both_ways
def test_a_planners_copies_give_no_clip_and_leave_the_file_alone(runs, run, stream):
    configure(stream=stream)
    env, plans = recorded(env=Tiny(length=5)), []
    env.reset()
    for _ in range(5):
        plans.append(copy.deepcopy(env))
        plans[-1].step(0)
        env.step(0)
    env.close()
    for plan in plans:
        plan.close()
    assert [upload.shades for upload in runs.finish(run).videos] == [list(range(6))]
    (file,) = Path("videos").glob("*.mp4")
    assert shades(file.read_bytes()) == list(range(6))


@pytest.mark.needs("gymnasium>=1")
def test_a_subclass_that_reads_its_frames_is_not_streamed(runs, run, said):
    """WheeledLab PR 13."""

    class Peeking(gym.wrappers.RecordVideo):
        def stop_recording(self):
            seen.append(self.recorded_frames[-1].shape)
            super().stop_recording()

    configure(stream=True)
    env, seen = Peeking(Tiny(), "videos", always, disable_logger=True), []
    play(env, 2)
    env.close()
    assert seen == [(16, 16, 3)] * 2
    assert len(runs.finish(run).videos) == 2
    assert "Peeking uses recorded_frames, so its clips are not streamed" in said.one_warning()


@pytest.mark.once
def test_a_workers_fault_warns_again_in_the_next_run(runs, said):
    class Growing(Tiny):
        def render(self):
            self.size = (16 + 16 * self.steps,) * 2
            return super().render()

    configure(stream=True)
    envs = make_vector("async", env_fns=[lambda: recorded(env=Growing())], reset=False)
    for _ in range(2):
        run = runs.init()
        envs.reset()
        step(envs)
        caught_up()
        runs.finish(run)
        assert "frame size changed" in said.one_warning()
    envs.close()
