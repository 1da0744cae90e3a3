import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tests.support.video import SHADES, decode, is_playable, shades
from wandb_gym_bridge._sources.episodes import batched_cartpole, rendering, strip, tracker

from .envs import play, replayed, trace_of, traced, walk


def render_trace(trace):
    note = rendering.render_trace(pickle.loads(pickle.dumps(trace)), Path("video.mp4"))
    return note, Path("video.mp4").read_bytes()


@pytest.mark.once
@pytest.mark.parametrize(
    ("rate", "length", "fps", "shown", "note"),
    [
        (10, 5, 10, range(6), "5 steps"),
        (125, 22, 25, range(2, 23, 5), "22 steps"),
        (2, 70, 2, range(11, 71), "70 steps, showing steps 11-70"),
    ],
)
def test_true_time_within_30_frames_a_second_and_30_seconds(rate, length, fps, shown, note):
    said, video = render_trace(trace_of(make={"fps": rate}, length=length))
    assert (said, decode(video)[0]["fps"]) == (note, fps)
    assert is_playable(video)
    assert shades(video) == [step % SHADES for step in shown]


@pytest.mark.once
def test_a_failure_shows_the_seconds_before_it():
    note, video = render_trace(trace_of(make={"fps": 2}, length=30, fault="observation", at=21))
    assert note == "20 steps, then NaN in the observation, showing steps 11-20"
    assert shades(video) == list(range(11, 21))


@pytest.mark.once
def test_a_full_tape_says_what_it_shows(monkeypatch):
    monkeypatch.setattr(tracker, "MAX_BYTES", 1000)
    note, video = render_trace(trace_of(length=50))
    assert (note, shades(video)) == ("50 steps, showing steps 0-4", list(range(5)))


def test_the_strip_draws_a_lone_reward_and_a_moving_cursor():
    rewards = [0.0] * 3000
    rewards[750] = 1.0
    drawn = strip.Strip(rewards, 400)
    for step in (1500, 2700):
        upper_half = drawn.at(step)[28:36].astype(int)
        spike = np.flatnonzero((upper_half[..., 0] - upper_half[..., 2] > 100).any(axis=0))
        cursor = np.flatnonzero((upper_half > 200).all(axis=(0, 2)))
        assert spike.mean() == pytest.approx(100, abs=6)
        assert cursor.mean() == pytest.approx(400 * step / 3000, abs=6)


def test_the_strip_is_under_the_picture():
    _, frames = decode(render_trace(trace_of(length=4))[1])
    assert frames[0].shape == (strip.MIN_WIDTH + strip.HEIGHT, strip.MIN_WIDTH, 3)
    cursors = [frame[-20].mean(axis=1).argmax() for frame in frames]
    assert cursors == pytest.approx(np.linspace(6, 314, 5), abs=3)


@pytest.mark.once
def test_a_replay_that_parts_writes_nothing(tmp_path):
    env, traces = traced()
    walk(env, steps=2, length=4)
    env.np_random.normal()
    env.step(np.ones(1))
    env.step(np.ones(1))
    with pytest.raises(rendering.Differed, match="at step 3"):
        render_trace(traces[0])
    assert not list(tmp_path.iterdir())


def test_changed_physics_are_noticed():
    env, traces = traced("CartPole-v1")
    env.unwrapped.gravity *= 1.001
    play(env, seed=0)
    with pytest.raises(rendering.Differed):
        replayed(traces[0])


def test_a_random_map_is_replayed_as_it_was():
    env, traces = traced("FrozenLake-v1", map_name=None)
    for _ in range(20):
        play(env)
    env.close()
    assert [replayed(trace) for trace in traces] == [trace.steps for trace in traces]


@pytest.mark.needs("gymnasium>=1.1")
def test_the_batched_cartpole_gives_its_best_and_worst():
    env, traces = gym.make_vec("CartPole-v1", 8, max_episode_steps=40), []
    batched_cartpole.attach(env, traces.append)
    env.reset(seed=0)
    env.action_space.seed(0)
    running, returns = np.zeros(8), []
    for _ in range(300):
        _, rewards, terminated, truncated, _ = env.step(env.action_space.sample())
        running += rewards
        returns += running[terminated | truncated].tolist()
        running[terminated | truncated] = 0
    kept = [trace.episode_return for trace in traces]
    assert (min(kept), max(kept)) == (min(returns), 40)
    assert [replayed(trace) for trace in traces] == kept
