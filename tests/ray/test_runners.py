"""Rendering costs RLlib no sample, no env and no runner, and goes on where it can."""

import functools
from pathlib import Path
from types import SimpleNamespace

import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

from wandb_gym_bridge import configure
from wandb_gym_bridge.rllib import VideoCallback, _rendering

from ..support import video
from ..support.envs import FPS
from ..support.scripts import wait_until
from .algorithms import WHOLE, configured, extremes, ranked, train
from .envs import Blind, Scored, take_lines

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]


def sampled(result):
    return result["env_runners"]["num_env_steps_sampled"]


def test_a_slow_render_costs_no_sample(runs, run, said, build):
    config = configured(render_seconds=0.25).env_runners(
        num_env_runners=1, rollout_fragment_length="auto", sample_timeout_s=8
    )
    algorithm = build(config)
    assert [sampled(algorithm.train()) for _ in range(2)] == [40, 40]
    assert "sample_timeout_s=8" in said.one_warning()
    assert set(runs.finish(run).names) == {"iteration-1.mp4", "iteration-2.mp4"}


@pytest.mark.parametrize("bare_seconds", [4, 55])
def test_rllibs_defaults_with_a_render_of_35_ms(monkeypatch, bare_seconds):
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(_rendering, "time", clock)
    budget = _rendering.RenderBudget(SimpleNamespace(config=PPOConfig(), worker_index=1))
    frames = 0
    for _ in range(2000):
        clock.now += bare_seconds / 2000
        budget.count_step()
        if not budget.is_used_up():
            with budget.spending():
                clock.now, frames = clock.now + 0.035, frames + 1
    assert frames > 50
    assert clock.now < PPOConfig().sample_timeout_s


def test_videos_go_on_after_a_restart_with_the_drivers_settings(runs, run, said, build):
    configure(max_height=8)
    config = configured(functools.partial(VideoCallback, every_n_iterations=2), mortal=1)
    config.env_runners(num_env_runners=1).fault_tolerance(delay_between_env_runner_restarts_s=0)
    algorithm = build(config)
    train(algorithm, run, 1)
    Path("die").touch()
    wait_until(lambda: train(algorithm, run, 1) != [[]])  # RLlib goes on while the runner starts
    train(algorithm, run, 4)
    assert "env runners [1] are lost" in said.one_warning()
    stored = runs.finish(run)
    assert len({step for step, _ in ranked(stored)}) >= 2
    assert video.decode(stored.videos[-1].data)[0]["size"] == (8, 8)


def two_sub_envs(mode, **options):
    return configured(**options).env_runners(num_envs_per_env_runner=2, gym_env_vectorize_mode=mode)


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [({"env": Blind}, "NotImplementedError"), ({"fails_at": 3}, "no display")],
    ids=["missing", "raises once"],
)
def test_a_render_that_fails(runs, run, said, build, mode, options, cause):
    algorithm = build(two_sub_envs(mode, **options))
    assert [sampled(algorithm.train()) for _ in range(2)] == [40, 40]
    assert cause in said.one_warning()
    assert not runs.finish(run).videos


def test_a_render_that_raises_is_not_called_again(run, said, build):
    build(configured(fails_at=1)).train()
    assert "no display" in said.one_warning()
    assert len(take_lines(Path("renders"))) == 2


def test_a_render_that_needs_a_step_first_is(runs, run, build):
    train(build(configured(fails_at=0)), run, 1)
    assert all(upload.shades in (WHOLE, WHOLE[1:]) for upload in runs.finish(run).videos)
    assert len(take_lines(Path("renders"))) > 40


def test_async_sub_envs_are_rendered_once_a_step(runs, run, build):
    counted = train(build(two_sub_envs("async")), run, 1)
    stored = runs.finish(run)
    assert ranked(stored) == extremes(counted)
    assert all(upload.shades == WHOLE for upload in stored.videos)
    assert len(take_lines(Path("renders"))) == 40 + 6  # and once after each reset


@pytest.mark.parametrize("is_early", [True, False])
def test_disabled_uploads_nothing_and_stops_rendering(runs, run, said, build, is_early):
    configure(disabled=is_early)
    algorithm = build(configured())
    configure(disabled=True)
    train(algorithm, run, 1)
    assert bool(take_lines(Path("renders"))) is not is_early
    train(algorithm, run, 1)
    assert (runs.finish(run).mp4s, take_lines(Path("renders")), said.lines) == ([], [], [])


@pytest.mark.needs("pettingzoo")
@pytest.mark.parametrize("in_turns", [True, False], ids=["AEC", "parallel"])
def test_rllibs_pettingzoo_wrappers(runs, run, build, in_turns):
    from pettingzoo import ParallelEnv
    from pettingzoo.utils import parallel_to_aec

    class Solo(ParallelEnv):
        def __init__(self, config):
            self.env, self.possible_agents = Scored(config), ["agent"]
            self.metadata, self.render_mode = self.env.metadata, self.env.render_mode
            self.observation_space = lambda _: self.env.observation_space
            self.action_space = lambda _: self.env.action_space

        def reset(self, seed=None, options=None):
            self.agents = ["agent"]
            return tuple({"agent": value} for value in self.env.reset())

        def step(self, actions):
            result = self.env.step(actions["agent"])
            self.agents = [] if result[2] else self.agents
            return tuple({"agent": value} for value in result)

        def render(self):
            return self.env.render()

    def make(config):
        env = Solo(config)
        return PettingZooEnv(parallel_to_aec(env)) if in_turns else ParallelPettingZooEnv(env)

    tune.register_env("solo", make)
    config = configured(env="solo")
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    counted = train(build(config), run, 1)
    stored = runs.finish(run)
    assert ranked(stored) == extremes(counted)
    assert stored.videos[0].shades == WHOLE
    assert video.decode(stored.videos[0].data)[0]["fps"] == FPS
