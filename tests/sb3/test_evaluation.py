"""An evaluation video shows what the library's own evaluation plays, and changes no training."""

import ctypes
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
    sync_envs_normalization,
)

from wandb_gym_bridge import configure
from wandb_gym_bridge.sb3 import WandbCallback

from ..support import video
from ..support.envs import Tiny
from .models import AtStep, make

pytestmark = pytest.mark.needs("stable-baselines3")


class Steered(Tiny):
    """Pays and shows each action, so that any other policy gives another episode."""

    action_space = gym.spaces.Discrete(20)

    def __init__(self):
        super().__init__(length=12)

    def reset(self, **_):
        self.actions = [0]
        return super().reset(seed=0)

    def step(self, action):
        self.actions.append(int(action))
        observation, _, *rest = super().step(action)
        if self.steps == self.length:
            self.played = self.actions
        return observation, 1.0 + action, *rest

    def render(self):
        return video.frame(self.actions[-1])


class Keyed(Steered):
    observation_space = gym.spaces.Dict(a=Tiny.observation_space, b=Tiny.observation_space)

    def _observe(self):
        return {"a": super()._observe(), "b": super()._observe()}


class Masked(Steered):
    def action_masks(self):
        return np.arange(20) % 4 == self.steps % 4

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


def normalized(env, **options):
    return VecNormalize(DummyVecEnv([lambda: env]), **options)


def compare(runs, build, eval_env, evaluate):
    """Our video, and `evaluate`'s result at the same moment of a training without us."""
    run, results = runs.init(), []
    ours = build().learn(16, WandbCallback(eval_env=eval_env, eval_every=12))
    plain = build().learn(16)
    assert all(map(torch.equal, ours.policy.parameters(), plain.policy.parameters()))
    build().learn(16, AtStep(12, lambda model: results.append(evaluate(model))))
    (upload,) = runs.finish(run).videos
    return upload, results[0]


def assert_same_episode(runs, algorithm, env, eval_env, evaluate=evaluate_policy, **options):
    judged = env()

    def judge(model):
        wrapped = normalized(judged, training=False, norm_reward=False)
        sync_envs_normalization(model.env, wrapped)
        return evaluate(model, wrapped, 1, warn=False)[0]

    def build():
        model = make(algorithm, normalized(Monitor(env())), **options)
        for weights in model.policy.parameters():  # a new policy hardly reacts to its input
            torch.nn.init.normal_(weights)
        return model

    upload, score = compare(runs, build, eval_env, judge)
    assert len(set(judged.played[1:])) > 1
    assert upload.shades == judged.played[: 13 if isinstance(eval_env, gym.Env) else 12]
    assert upload.caption.endswith(f" frames, return {score:g}")


@pytest.mark.parametrize(
    "wrap",
    [lambda env: env, Monitor, normalized, lambda env: normalized(Monitor(env))],
    ids=["bare", "Monitor", "VecNormalize", "both"],
)
def test_raw_rewards_under_the_current_statistics(runs, wrap):
    assert_same_episode(runs, PPO, Steered, wrap(Steered()))


@pytest.mark.parametrize("wrap", [Monitor, normalized])
def test_dict_observations(runs, wrap):
    assert_same_episode(runs, PPO, Keyed, wrap(Keyed()), policy="MultiInputPolicy")


@pytest.mark.needs("sb3-contrib")
@pytest.mark.parametrize("wrap", [Monitor, normalized])
def test_action_masks(runs, wrap):
    from sb3_contrib import MaskablePPO
    from sb3_contrib.common.maskable.evaluation import evaluate_policy

    assert_same_episode(runs, MaskablePPO, Masked, wrap(Masked()), evaluate_policy)


@pytest.mark.needs("sb3-contrib")
def test_recurrent_state(runs):
    from sb3_contrib import RecurrentPPO

    assert_same_episode(runs, RecurrentPPO, Steered, Steered(), policy="MlpLstmPolicy")


def pacman():
    import ale_py

    gym.register_envs(ale_py)
    return VecFrameStack(make_atari_env("MsPacmanNoFrameskip-v4", 1, seed=0), 2)


@pytest.mark.once
@pytest.mark.needs("ale-py", "opencv-python-headless")
def test_a_whole_atari_game_with_its_true_score(runs):
    upload, ((score,), (frames,)) = compare(
        runs,
        lambda: make(PPO, pacman()),
        pacman(),
        lambda model: evaluate_policy(model, pacman(), 1, return_episode_rewards=True),
    )
    assert score >= 50  # each dot pays 10, and 1 once it is clipped
    assert upload.caption.endswith(f" frames, return {score:g}")
    assert len(upload.shades) == pytest.approx(frames / 4, rel=0.05)  # a step is four frames


@pytest.mark.once
@pytest.mark.needs("ale-py", "opencv-python-headless")
def test_after_a_game_that_was_cut_short_a_new_one_begins(runs, run):
    callback = WandbCallback(eval_env=pacman(), eval_every=4, eval_max_steps=100)
    make(PPO, pacman()).learn(8, callback)
    uploads = runs.finish(run).videos
    assert all("cut short, return" in upload.caption for upload in uploads)
    (start, *_, end), (next_start, *_) = (np.array(video.decode(u.data)[1], int) for u in uploads)
    assert abs(next_start - start).mean() < abs(next_start - end).mean()


@pytest.mark.once
def test_by_default_only_an_env_with_no_time_limit_is_cut_short(runs, run):
    for env in (Tiny(length=10**6), gym.wrappers.TimeLimit(Tiny(length=10**6), 1100)):
        make(PPO).learn(8, WandbCallback(eval_env=env, eval_every=8))
    assert [upload.caption for upload in runs.finish(run).videos] == [
        "eval-8.mp4, 1001 frames, cut short, return 2500",
        "eval-8.mp4, 1101 frames, return 2750",
    ]


def test_a_sweeps_stop_while_filming_reaches_the_script(runs, run):
    class Stopped(Tiny):
        def render(self):
            if self.steps == 2:  # as `wandb.agent` does it
                thread = ctypes.c_long(threading.get_ident())
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Exception))
                time.sleep(0)
            return super().render()

    model = make(PPO)
    with pytest.raises(Exception, match=r"^$"):
        model.learn(16, WandbCallback(eval_env=Stopped(), eval_every=4))
    assert (model.num_timesteps, runs.finish(run).videos) == (4, [])


@pytest.mark.once
@pytest.mark.parametrize("kind", ["plain", "in a worker"])
def test_under_record_an_evaluation_episode_goes_up_once(runs, run, kind):
    def judged():
        return Tiny(length=2, rewards=(50,))

    configure(record=True, record_envs="Tiny")
    eval_env = judged() if kind == "plain" else SubprocVecEnv([judged], start_method="fork")
    make(PPO).learn(8, WandbCallback(eval_env=eval_env, eval_every=8))
    eval_env.close()
    uploads = runs.finish(run).videos
    assert [(u.key, u.name) for u in uploads if "return 100" in u.caption] == [
        ("eval/videos", "eval-8.mp4")
    ]
    assert "videos/best" in {upload.key for upload in uploads}  # training is still recorded


@pytest.mark.once
@pytest.mark.parametrize("kind", ["plain", "in a worker"])
def test_record_still_follows_the_scripts_own_use_of_the_eval_env(runs, run, kind):
    def judged():
        return Monitor(Tiny(length=2, rewards=(50, 7, 7, 7)))

    configure(record=True, record_envs="Tiny")
    eval_env = judged() if kind == "plain" else SubprocVecEnv([judged], start_method="fork")
    model = make(PPO).learn(8, WandbCallback(eval_env=eval_env, eval_every=8))
    evaluate_policy(model, eval_env, n_eval_episodes=1)
    eval_env.close()
    assert any("return 14" in upload.caption for upload in runs.finish(run).videos)
