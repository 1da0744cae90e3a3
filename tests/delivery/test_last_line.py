"""The line at the run's end."""

import contextlib

import gymnasium as gym
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._transport import status
from wandb_gym_bridge._transport.status import Fact

from ..support.clips import deliver
from ..support.envs import Tiny, play, record, recorded
from ..support.scripts import bridge_lines
from ..support.video import frame
from ..support.workers import make_vector, step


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
    exec(said.lines[0].partition("add: ")[2], names)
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


@pytest.mark.parametrize("fact", [each for each in Fact if each is not Fact.UNSUPPORTED])
def test_a_second_run_gives_its_own_reason(runs, run, said, fact):
    status.note(fact, "the first run's")
    runs.finish(run)
    runs.finish(runs.init())
    assert "No recorder was made" in said.lines[1]
    assert "the first run's" not in said.lines[1]


def test_a_recorder_that_serves_two_runs_counts_in_both(runs, said):
    env = recorded(episode_trigger=lambda _: False)
    for _ in range(2):
        run = runs.init()
        play(env)
        runs.finish(run)
        assert "trigger never fired" in said.lines.pop()


class Noting(Tiny):
    def step(self, action):
        status.note(Fact.KEPT if self.clock else Fact.NO_IMAGE, f"at step {self.clock}")
        return super().step(action)


def test_a_workers_reason_does_not_reach_its_second_run(runs, said):
    envs = make_vector("async", env_fns=[Noting])
    for _ in range(2):
        run = runs.init()
        step(envs)
        runs.finish(run)
    envs.close()
    assert "at step 0" in said.lines[0]
    assert "at step 0" not in said.lines[1]
    assert "at step 1" in said.lines[1]


def test_a_second_run_numbers_its_videos_afresh(runs):
    for _ in range(2):
        run = runs.init()
        wandb_gym_bridge.log_video([frame(1), frame(2)])
        assert runs.finish(run).names == ["video-0.mp4"]


def test_record_says_that_a_disabled_run_gets_no_videos(scripts):
    script = scripts.write('wandb.init(mode="disabled")', header="import wandb\n")
    command = ("-m", "wandb_gym_bridge", "run", "--record", script)
    done = scripts.python(*command, warnings=['is disabled.*mode="offline"'])
    assert len(bridge_lines(done.stderr)) == 1
