from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from PIL import ImageDraw

from tests.support.video import SHADES, decode, is_playable, shades
from wandb_gym_bridge._core import phrases
from wandb_gym_bridge._record.capture import captures
from wandb_gym_bridge._record.draw import strip, video
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.follow.batched import patches as batch_patches
from wandb_gym_bridge._record.follow.sinks import KeptTraces
from wandb_gym_bridge._record.storage import picture_file
from wandb_gym_bridge._record.traces.trace import Differed, Trace

from .envs import STRIP_HEIGHT, attempt, play, replayed, request_for, shown, trace_of, traced, walk


def render_trace(trace):
    trace = picture_file.unpacked(picture_file.packed(trace), trace.pieces)
    note = video.render_trace(trace, Path("video.mp4"), Look()).note
    return phrases.joined([labels.describe(trace).removesuffix(", terminated"), note]), Path(
        "video.mp4"
    ).read_bytes()


@pytest.mark.once
@pytest.mark.parametrize(
    ("rate", "length", "fps", "steps", "note"),
    [
        (10, 5, 10, range(6), "5 steps"),
        (125, 22, 25, range(2, 23, 5), "22 steps"),
        (2, 70, 2, range(11, 71), "70 steps, showing steps 11-70"),
    ],
)
def test_true_time_within_30_frames_a_second_and_30_seconds(rate, length, fps, steps, note):
    said, video = render_trace(trace_of(make={"fps": rate}, length=length))
    assert (said, decode(video)[0]["fps"]) == (note, fps)
    assert is_playable(video)
    assert shown(video) == [step % SHADES for step in steps]


@pytest.mark.once
def test_a_failure_shows_the_seconds_before_it():
    note, video = render_trace(trace_of(make={"fps": 2}, length=30, fault="observation", at=21))
    assert note == "20 steps, then NaN in the observation, showing steps 11-20"
    assert shades(video) == list(range(11, 21))


@pytest.mark.once
def test_a_full_trace_says_what_it_shows(monkeypatch):
    monkeypatch.setattr(captures, "MAX_BYTES", 1000)
    note, video = render_trace(trace_of(capture="actions", length=50))
    assert (note, shown(video)) == ("50 steps, showing steps 0-4", list(range(5)))


def test_the_strip_draws_a_lone_reward_and_a_moving_cursor():
    rewards = [0.0] * 3000
    rewards[750] = 1.0
    drawn = strip.Strip(Trace("Any-v0", 0, rewards=rewards), [], 400)
    for step in (1500, 2700):
        upper_half = drawn.at(step)[-32:-24].astype(int)
        spike = np.flatnonzero((upper_half[..., 0] - upper_half[..., 2] > 100).any(axis=0))
        cursor = np.flatnonzero((upper_half > 200).all(axis=(0, 2)))
        assert spike.mean() == pytest.approx(100, abs=6)
        assert cursor.mean() == pytest.approx(400 * step / 3000, abs=6)


def test_the_strip_is_under_the_picture():
    _, frames = decode(render_trace(trace_of(length=4))[1])
    assert frames[0].shape == (strip.MIN_WIDTH + STRIP_HEIGHT, strip.MIN_WIDTH, 3)
    cursors = [frame[-20].mean(axis=1).argmax() for frame in frames[:5]]
    assert cursors == pytest.approx(np.linspace(6, 314, 5), abs=3)


@pytest.mark.once
def test_a_replay_that_differs_writes_nothing(tmp_path):
    env, traces = traced(capture="actions")
    walk(env, steps=2, length=4)
    env.np_random.normal()
    env.step(np.ones(1))
    env.step(np.ones(1))
    with pytest.raises(Differed, match="at step 3"):
        render_trace(traces[0])
    assert [path.name for path in tmp_path.iterdir()] == ["frames"]


@pytest.mark.once
def test_a_three_step_episode_lasts_a_second():
    assert shades(render_trace(trace_of(make={"fps": 25}))[1]) == [0, 1, 2] + [3] * 22


def test_the_strip_names_the_env_the_step_the_return_and_the_outcome(mocker):
    drawn = mocker.spy(strip.ImageDraw.ImageDraw, "text")
    trace = trace_of(2.5, info={"is_success": False})
    trace.global_step = 4000
    render_trace(trace)
    title = [call.args[2] for call in drawn.call_args_list[:3]]
    assert title == ["Walk-v0", "training step 4000", "return 7.5, terminated, did not succeed"]


@pytest.mark.once
def test_the_strip_plots_and_names_the_largest_terms_and_the_sum_of_the_rest(mocker):
    info = {f"reward_{letter}": float(size) for size, letter in enumerate("abcdefg", 1)}
    trace = trace_of(28, info=info)
    written = mocker.spy(ImageDraw.ImageDraw, "text")
    image = strip.Strip(trace, [], 480).at(2)
    texts = [call.args[2] for call in written.call_args_list]
    assert texts[-5:] == ["reward_d 4", "reward_e 5", "reward_f 6", "reward_g 7", "3 more 6"]
    heights = {colour: np.argwhere((image[-64:, 99] == colour).all(1)) for colour in COLOURS}
    assert heights[COLOURS[3]].min() < heights[COLOURS[1]].min() < heights[COLOURS[0]].min()


COLOURS = strip._TERM_COLOURS


def test_huge_rewards_are_in_the_caption():
    """An env that diverges takes both the best place and the worst."""
    env, traces = traced()
    env.reset()
    for pay in (1, -3e30, 2e31):
        env.step(np.array([pay]))
    assert render_trace(traces[0])[0] == "3 steps, rewards from -3e+30 to 2e+31"


@pytest.mark.once
def test_a_black_video_is_not_sent_and_a_still_one_says_so(said):
    black, still = (trace_of(make={"look": look}, length=9) for look in ("black", "still"))
    assert not request_for(black).episode.has_picture
    assert "Walk-v0 is not sent, as every frame is one flat colour" in said.one_warning()
    still = attempt(still)
    assert still.note == "the picture never changes"
    assert "Walk-v0 never moves" in still.warning


def test_physics_that_change_in_mid_episode_are_noticed():
    env, traces = traced("CartPole-v1")
    env.reset(seed=0)
    for step in range(6):
        env.unwrapped.gravity = 9.8 if step < 3 else 9.81
        env.step(step % 2)
    env.close()
    with pytest.raises(Differed):
        replayed(traces[0])


def test_a_random_map_is_replayed_as_it_was():
    env, traces = traced("FrozenLake-v1", map_name=None)
    for _ in range(20):
        play(env)
    env.close()
    assert [replayed(trace) for trace in traces] == [trace.steps for trace in traces]


@pytest.mark.needs("gymnasium>=1.1")
def test_the_batched_cartpole_gives_its_best_and_worst():
    env, traces = gym.make_vec("CartPole-v1", 8, max_episode_steps=40), KeptTraces()
    batch_patches.attach(env, traces)
    env.reset(seed=0)
    env.action_space.seed(0)
    running, returns = np.zeros(8), []
    for _ in range(300):
        _, rewards, terminated, truncated, _ = env.step(env.action_space.sample())
        running += rewards
        returns += running[terminated | truncated].tolist()
        running[terminated | truncated] = 0
    env.close()
    traces = [trace for trace in traces if trace.ending == "whole"]
    kept = [trace.episode_return for trace in traces]
    assert (min(kept), max(kept)) == (min(returns), 40)
    assert [replayed(trace) for trace in traces] == kept
