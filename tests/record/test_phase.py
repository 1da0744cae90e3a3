"""Training and evaluation are told apart, in any process."""

import multiprocessing
import threading

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._transport import phase

from ..support.envs import record
from .envs import walk
from .truth import Kept, folder_of


def called_by(*names):
    """The phase under functions of those names, outermost first."""
    call = phase.is_evaluation
    for name in reversed(names):

        def outer(call=call):
            return call()

        outer.__code__ = outer.__code__.replace(co_name=name)
        call = outer
    return call()


@pytest.mark.parametrize(
    ("callers", "is_evaluation"),
    [
        ((), False),
        (("main", "rollout"), False),
        (("test_agent",), True),
        (("train", "validate"), True),
        (("fit", "validation_step"), True),
        (("train_and_validate",), False),
        (("evaluate", "rollout"), True),
        (("train_and_evaluate",), False),
        (("train_and_evaluate", "evaluate"), True),
        (("evaluate", "train_eval"), True),
        (("learn", "_on_step", "evaluate_policy"), True),
        (("evaluate_config", "train"), False),
        (("run", "_training_step"), False),
        (("latest", "retrieval", "contest"), False),
    ],
)
def test_the_nearest_caller_that_says_one_phase_and_not_the_other(callers, is_evaluation):
    assert called_by(*callers) == is_evaluation


def test_a_block_goes_before_any_name_and_holds_for_its_own_thread_until_it_is_left():
    elsewhere = []
    with pytest.raises(KeyError), wandb_gym_bridge.evaluation():
        with wandb_gym_bridge.evaluation():
            thread = threading.Thread(target=lambda: elsewhere.append(called_by()))
            thread.start()
            thread.join()
        assert called_by("train")
        raise KeyError
    assert (elsewhere, called_by()) == ([False], False)


def test_a_recorders_clip_and_log_video_follow_the_same_rule(runs, run):
    def evaluate():
        record()

    record()
    evaluate()
    with wandb_gym_bridge.evaluation():
        wandb_gym_bridge.log_video(np.arange(300, dtype=np.uint8).reshape(3, 10, 10))
    assert [each.key for each in runs.finish(run).videos] == ["videos", *["eval/videos"] * 2]


@pytest.fixture
def tallies(runs, chosen):
    """A run. Call it to end that, for the count and the mean return of each phase."""
    wandb_gym_bridge.configure(record=True, record_envs="Walk*")
    run = runs.init()

    def finish():
        folder = folder_of(run)
        runs.finish(run)
        found = [Kept(folder, is_evaluation).tally for is_evaluation in (False, True)]
        return [(each.count, each.mean("return")) for each in found]

    return finish


def make_walk():
    return gym.make("Walk-v0")


def test_one_probe_step_does_not_turn_training_into_evaluation(tallies):
    def train_and_evaluate():
        walk(env)
        evaluate()

    def evaluate():
        walk(env, 9)

    env = make_walk()
    walk(env, steps=1)
    evaluate()
    train_and_evaluate()
    assert tallies() == [(1, 3), (2, 27)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_vector_envs_workers_take_the_phase_of_whoever_steps_it(tallies, method):
    def play(envs, pay):
        envs.reset()
        for _ in range(3):
            envs.step(np.full((1, 1), pay, np.float32))

    def evaluate(envs=None):
        """A forked worker's stack holds this function for good."""
        envs = envs or gym.vector.AsyncVectorEnv([make_walk], context=method)
        play(envs, 9)
        return envs

    envs = evaluate()
    play(envs, 1)
    evaluate(envs)
    with wandb_gym_bridge.evaluation():
        play(envs, 9)
    play(envs, 1)
    envs.close()
    assert tallies() == [(2, 3), (3, 27)]


def rollout(pay):
    walk(make_walk(), pay)


@pytest.mark.once
def test_a_pools_workers_follow_a_block_and_one_that_an_evaluation_starts_evaluates(tallies):
    context = multiprocessing.get_context("fork")

    def evaluate():
        with context.Pool(1) as own:
            own.map(rollout, [9])

    with context.Pool(1) as pool:
        pool.map(rollout, [1])
        with wandb_gym_bridge.evaluation():
            pool.map(rollout, [9])
        pool.map(rollout, [1])
    evaluate()
    assert tallies() == [(2, 3), (2, 27)]


@pytest.mark.needs("stable-baselines3")
def test_sb3s_eval_callback_on_a_subproc_vec_env(runs, chosen):
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import SubprocVecEnv

    def workers(count, limit):
        makers = [lambda: Monitor(gym.make("CartPole-v1", max_episode_steps=limit))] * count
        return SubprocVecEnv(makers, "fork")

    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    envs, judged = workers(2, 4), workers(1, 7)
    model = PPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1)
    model.learn(32, EvalCallback(judged, eval_freq=8, n_eval_episodes=1, verbose=0))
    envs.close()
    judged.close()
    folder = folder_of(run)
    runs.finish(run)
    training, evaluation = Kept(folder), Kept(folder, is_evaluation=True)
    assert (training.tally.count, training.tally.mean("return")) == (8, 4)
    assert (training.episodes[0].step, training.episodes[-1].step) == (8, 32)
    assert [(each.score, each.step) for each in evaluation.episodes] == [(7, 16), (7, 32)]


@pytest.mark.needs("tianshou")
def test_tianshous_test_workers(tallies):
    from tianshou.env import SubprocVectorEnv

    def play(envs, pay):
        envs.reset()
        for _ in range(3):
            envs.step(np.full((2, 1), pay, np.float32))

    def _test_step():
        play(judged, 9)

    def _training_step():
        play(envs, 1)

    envs, judged = (SubprocVectorEnv([make_walk] * 2, context="fork") for _ in range(2))
    for step in (_test_step, _training_step, _test_step):
        step()
    envs.close()
    judged.close()
    assert tallies() == [(2, 3), (4, 27)]
