"""Frames that a recorder by itself would turn into a false video, or into none."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge import configure, watch

from ...conftest import is_installed
from ...support.envs import FPS, Tiny, always, play, record, recorded, start
from ...support.video import decode, frame

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["stock", "stream"])


class Painter(Tiny):
    """Its `render` gives one array, or a new view of it (MO-Gymnasium PR 116)."""

    def __init__(self, view=False):
        super().__init__()
        self.canvas, self.view = frame(0), view

    def render(self):
        self.canvas[:] = super().render()
        self.canvas[-1, -1] = 255
        return self.canvas[:] if self.view else self.canvas


def drawing(draw):
    env = Tiny(first=5)
    env.render = lambda: draw(Tiny.render(env))
    return env


def cure_in(warning):
    return re.search(r"Have render\(\) return (.*)\.$", warning)[1]


def under_record_video():
    record(env=Painter())


def under_record_video_as_a_view():
    record(env=Painter(view=True))


def under_the_vector_recorder():
    envs = gym.vector.SyncVectorEnv([Painter])
    envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
    envs.reset()
    for _ in range(3):
        envs.step([0])
    envs.close()


def under_record_video_v0():
    from gymnasium.experimental.wrappers import RecordVideoV0

    env = RecordVideoV0(Painter(), "videos", episode_trigger=always)
    play(env)
    env.close()


def under_gyms_recorder():
    from .test_legacy_gym import legacy_env, play

    env = legacy_env()
    env.unwrapped.tiny = Painter()
    play(env).close()


def under_sb3s_recorder():
    from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder

    envs = VecVideoRecorder(DummyVecEnv([Painter]), "videos", lambda step: step == 0)
    envs.envs[0].length = 9
    envs.reset()
    for _ in range(3):
        envs.step([0])
    envs.close()


def under_pettingzoos_recorder():
    from pettingzoo.utils.wrappers import RecordVideoParallel

    from .test_pettingzoo import parallel_env

    env = parallel_env()
    env.tiny = Painter()
    env.render = env.tiny.render
    env = RecordVideoParallel(env, "videos", always)
    env.reset()
    for _ in range(3):
        env.step({"agent": 0})
    env.close()


def needing(requirement, recording):
    return pytest.param(recording, marks=pytest.mark.needs(requirement))


@both_ways
@pytest.mark.parametrize(
    "recording",
    [
        under_record_video,
        under_record_video_as_a_view,
        needing("gymnasium>=1.2.1", under_the_vector_recorder),
        needing("gymnasium<1", under_record_video_v0),
        needing("gym", under_gyms_recorder),
        needing("stable-baselines3", under_sb3s_recorder),
        needing("pettingzoo>=1.27", under_pettingzoos_recorder),
    ],
)
def test_a_render_that_paints_one_array_gives_a_video_that_moves(runs, run, recording, stream):
    configure(stream=stream)
    recording()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1, 2, 3]]


def save(frames):
    from gymnasium.utils.save_video import save_video

    save_video(frames, "videos", fps=FPS)


def frames_of(env):
    env.reset()
    frames = [env.render()]
    for _ in range(3):
        env.step(0)
        frames.append(env.render())
    return frames


@pytest.mark.parametrize("view", [False, True])
def test_save_video_of_one_array_is_refused(runs, run, said, view):
    save(frames_of(Painter(view)))
    cure = cure_in(said.one_warning())
    env = Painter(view)
    env.render = lambda: eval(cure, {"frame": Painter.render(env)})
    save(frames_of(env))
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1, 2, 3]]
    assert "1 lost" in said.lines[0]


def half_lit(value, dtype):
    image = np.zeros((16, 16, 3), dtype)
    image[:8] = value
    return image


WAYS = {
    "stock": lambda env: record(env=env),
    "stream": lambda env: (configure(stream=True), record(env=env)),
    "save_video": lambda env: save(frames_of(env)),
}


@pytest.mark.parametrize(
    ("way", "dark", "cause"),
    [
        *((way, half_lit(1, np.uint8), "no value over 1") for way in WAYS),
        ("stock", half_lit(3, np.int64), "no value over 3"),
        ("stock", half_lit(True, bool), "only True and False"),
    ],
)
def test_frames_that_are_too_dark_to_see(runs, run, said, way, dark, cause):
    """gym #2098."""
    WAYS[way](drawing(lambda _: dark.copy()))
    warning = said.one_warning()
    assert cause in warning
    WAYS[way](drawing(lambda _: eval(cure_in(warning), {"frame": dark})))
    image = decode(runs.finish(run).videos[-1].data)[1][0]
    assert image[:6].min() > 240
    assert image[10:].max() < 15


def test_a_video_that_only_begins_and_ends_dark_gets_no_warning(runs, run, said):
    values = iter([1, 200, 200, 1])
    record(env=drawing(lambda _: half_lit(next(values), np.uint8)))
    assert len(runs.finish(run).videos) == 1
    assert said.warnings == []


@pytest.mark.parametrize("way", ["stock", "save_video"])
def test_two_dimensions_fail_as_without_us_but_with_the_cause(runs, run, said, way):
    with pytest.raises(IndexError):
        WAYS[way](drawing(lambda image: image[:, :, 0]))
    warning = said.one_warning()
    assert "two dimensions" in warning
    WAYS[way](drawing(lambda image: eval(cure_in(warning), {"frame": image[:, :, 0]})))
    assert [upload.shades for upload in runs.finish(run).videos] == [[5, 6, 7, 8]]


def test_two_dimensions_at_the_runs_end(runs, run, said):
    env = start(recorded(env=drawing(lambda image: image[:, :, 0])))
    assert runs.finish(run).videos == []
    assert "two dimensions" in said.one_warning()
    assert "1 lost" in said.lines[0]
    getattr(env, "video_recorder", env).recorded_frames.clear()  # or its finalizer raises


def test_one_channel(runs, run, said):
    record(env=drawing(lambda image: image[:, :, :1]))
    warning = said.one_warning()
    assert "one channel" in warning
    record(env=drawing(lambda image: eval(cure_in(warning), {"frame": image[:, :, :1]})))
    assert runs.finish(run).videos[-1].shades == [5, 6, 7, 8]


def board(side):
    """Red and blue cells, whose colours yuv420p would mix."""
    is_red = np.indices((side, side)).sum(axis=0) % 2
    return np.where(is_red[:, :, None], (220, 0, 0), (0, 0, 220)).astype(np.uint8)


@pytest.mark.parametrize(
    ("way", "side", "times"), [*((way, 5, 50) for way in WAYS), ("stock", 10, 24)]
)
def test_tiny_frames_are_enlarged_with_their_colours(runs, run, way, side, times):
    WAYS[way](drawing(lambda _: board(side)))
    (upload,) = runs.finish(run).videos
    frames = decode(upload.data)[1]
    assert np.shape(frames) == (4, side * times, side * times, 3)
    centres = frames[0][times // 2 :: times, times // 2 :: times]
    assert np.abs(centres.astype(int) - board(side)).max() < 16
    assert not list(Path("videos").glob(".*"))


def test_an_enlarged_clip_is_still_known_by_the_recorders_file(runs, run):
    watch("videos")
    record(env=drawing(lambda _: board(5)))
    assert len(runs.finish(run).videos) == 1
    assert decode(Path("videos/rl-video-episode-0.mp4").read_bytes())[0]["size"] == (5, 5)


class Solving(Tiny):
    """As MyoSuite's envs do, it gives `solved`, and a dict of the reward's terms."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"solved": self.episode == 1, "rwd_dict": {"pose": 0.5}}


@pytest.mark.parametrize(
    "mode",
    [
        needing("gymnasium>=1.2.1", "NextStep"),
        needing("gymnasium>=1.2.1", "SameStep"),
        needing("gymnasium<1", None),
    ],
)
def test_a_vector_recorder_reads_solved(runs, run, mode):
    if is_installed("gymnasium>=1"):
        envs = gym.vector.SyncVectorEnv([Solving, Tiny], autoreset_mode=mode)
        envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
    else:
        envs = gym.vector.SyncVectorEnv([Solving, Tiny])
        envs.render_mode, envs.render = "rgb_array", envs.envs[0].render
        envs = recorded(env=envs)
    for _ in range(2):
        envs.reset()
        envs.unwrapped.envs[0].episode = 1
        for _ in range(3):
            envs.step([0, 0])
    envs.close()
    assert ", succeeded, " in runs.finish(run).videos[0].caption
