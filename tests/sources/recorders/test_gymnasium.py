"""Each recorder of gymnasium, in whichever version is installed."""

import copy
import gc
import pickle
import weakref
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge

from ...support import video
from ...support.envs import FPS, Tiny, always, play, record, recorded, start

pytestmark = pytest.mark.needs("gymnasium")
modern = pytest.mark.needs("gymnasium>=1")
legacy = pytest.mark.needs("gymnasium<1")


@pytest.fixture(params=[False, True], ids=["stock", "streaming"])
def either_encoder(request):
    wandb_gym_bridge.configure(stream=request.param)


def test_each_episode_arrives_once_with_its_frames_and_return(runs, run, said, either_encoder):
    record(env=Tiny(rewards=(2.5, -1)), episodes=2)
    first, second = runs.finish(run).videos
    assert (first.key, second.key) == ("videos", "videos")
    assert first.caption == "rl-video-episode-0.mp4, episode 0, 4 frames, return 7.5"
    assert second.caption == "rl-video-episode-1.mp4, episode 1, 4 frames, return -3"
    assert (first.shades, second.shades) == ([0, 1, 2, 3], [4, 5, 6, 7])
    assert video.same_pictures(first.data, Path("videos/rl-video-episode-0.mp4").read_bytes())
    assert video.is_playable(first.data)
    assert video.decode(first.data)[0]["fps"] == FPS
    assert said.lines == ["2 videos delivered (videos: 2)."]


def test_only_a_whole_episode_has_a_return(runs, run, either_encoder):
    record(name_prefix="exact", video_length=3)
    record(name_prefix="short", video_length=2, episode_trigger=lambda episode: episode == 0)
    record(env=Tiny(length=9), step_trigger=lambda step: step == 2, video_length=2)
    start(recorded(name_prefix="unfinished"), steps=2).close()
    record(env=Tiny(rewards=(np.ones(2),)), name_prefix="vector-reward")
    assert [upload.caption for upload in runs.finish(run).videos] == [
        "exact-episode-0.mp4, episode 0, 4 frames, return 7.5",
        "short-episode-0.mp4, episode 0, 3 frames",
        "rl-video-step-2.mp4, steps 2-4, 3 frames",
        "unfinished-episode-0.mp4, episode 0, 3 frames",
        "vector-reward-episode-0.mp4, episode 0, 4 frames",
    ]


@modern
def test_a_clip_that_misses_the_start_or_spans_episodes_has_no_return(runs, run):
    record(step_trigger=lambda step: step == 0)
    record(episode_trigger=lambda episode: episode == 0, video_length=7, episodes=2)
    assert [upload.caption for upload in runs.finish(run).videos] == [
        "rl-video-step-0.mp4, steps 0-2, 3 frames",
        "rl-video-episode-0.mp4, episode 0, 8 frames",
    ]


def test_recorders_in_a_sync_vector_env_close_cleanly(runs, run):
    """wandb #9947 and #10339."""
    envs = gym.vector.SyncVectorEnv([lambda: recorded("a"), lambda: recorded("b", Tiny(first=9))])
    envs.reset()
    envs.step([0, 0])
    envs.close()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1], [9, 10]]


@pytest.mark.needs("gymnasium>=1.2.1")
def test_vector_recorder(runs, run, either_encoder):
    envs = gym.vector.SyncVectorEnv([Tiny, lambda: Tiny(length=2, rewards=(9,))])
    envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
    envs.reset()
    for _ in range(7):
        envs.step([0, 0])
    envs.close()
    uploads = runs.finish(run).videos
    assert [upload.shades for upload in uploads] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert all(upload.caption.endswith("return 7.5") for upload in uploads)


@legacy
def test_record_video_v0(runs, run, either_encoder):
    from gymnasium.experimental.wrappers import RecordVideoV0

    env = RecordVideoV0(Tiny(), "videos", episode_trigger=always)
    play(env, 2)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1, 2, 3], [4, 5, 6, 7]]


@legacy
def test_bare_video_recorder_closed_twice(runs, run, said, either_encoder):
    from gymnasium.wrappers.monitoring.video_recorder import VideoRecorder

    recorder = VideoRecorder(start(Tiny()), "bare.mp4")
    recorder.capture_frame()
    recorder.capture_frame()
    recorder.close()
    recorder.close()
    VideoRecorder(Tiny(), enabled=False).close()
    (upload,) = runs.finish(run).videos
    assert (upload.caption, upload.shades) == ("bare.mp4, 2 frames", [1, 1])
    assert "is one colour" in said.one_warning()


@pytest.mark.needs("gymnasium==0.29.*")
def test_a_reset_that_restarts_the_clip(runs, run, either_encoder):
    env = start(recorded())
    play(env)
    (upload,) = runs.finish(run).videos
    assert upload.shades == [2, 3, 4, 5]
    assert upload.caption.endswith("return 7.5")


def test_save_video_writes_none_or_many(runs, run):
    from gymnasium.utils.save_video import save_video

    frames = [video.frame(number) for number in range(5)]
    save_video(frames, "videos", episode_trigger=lambda _: False, fps=FPS)
    save_video(frames, "videos", step_trigger=lambda step: step % 2 == 0, video_length=2, fps=FPS)
    assert [upload.shades for upload in runs.finish(run).videos] == [[1, 2], [3, 4]]


@modern
def test_an_older_file_is_not_taken_for_a_clip_with_no_frames(runs, run):
    env = recorded()
    Path("videos/old.mp4").write_bytes(video.mp4())
    env.start_recording("old")
    env.stop_recording()
    assert runs.finish(run).videos == []


@modern
def test_subclasses(runs, run):
    @dataclass
    class Unhashable(gym.wrappers.RecordVideo):
        def __init__(self):
            super().__init__(Tiny(), "videos", always, name_prefix="super")

        def stop_recording(self):
            self.recorded_frames = self.recorded_frames[1:]
            super().stop_recording()

    class OwnWriter(gym.wrappers.RecordVideo):
        def stop_recording(self):
            if self.episode_id == 1:
                Path(self.video_folder, f"{self._video_name}.mp4").write_bytes(video.mp4(1))
            self.recorded_frames, self.recording = [], False

    play(first := Unhashable())
    first.close()
    play(OwnWriter(Tiny(), "videos", always, name_prefix="own"), 3)
    trimmed, own = runs.finish(run).videos
    assert (trimmed.shades, own.data) == ([1, 2, 3], video.mp4(1))


def test_recorders_keep_their_attributes_and_files(runs, run):
    def observe(folder):
        env = recorded(folder)
        play(env, 2)
        state = {name: type(value) for name, value in vars(env).items()}
        env.close()
        return state, {file.name: file.stat().st_size for file in Path(folder).iterdir()}

    bridged = observe("with")
    wandb_gym_bridge.uninstall()
    assert observe("without") == bridged


def test_a_recording_env_can_be_copied_and_pickled(runs, run, either_encoder):
    env = start(recorded())
    for twin in (copy.deepcopy(env), pickle.loads(cloudpickle.dumps(env.step)).__self__):
        assert twin.recording
    env.close()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]


@modern
def test_frames_that_the_script_holds_survive_the_stop():
    env = start(recorded())
    frames = env.recorded_frames
    env.close()
    assert len(frames) == 2


def test_the_last_clip_of_a_dropped_env_arrives(runs, run, either_encoder):
    env = start(recorded())
    alive = weakref.ref(env)
    del env
    in_a_cycle = start(recorded(env=Tiny(first=5)))
    in_a_cycle.itself = in_a_cycle
    del in_a_cycle
    gc.collect()
    assert alive() is None
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1], [5, 6]]


@modern
def test_the_script_may_still_stop_a_clip_that_the_run_end_stopped(runs, run):
    env = start(recorded())
    stored = runs.finish(run)
    env.stop_recording()
    assert len(stored.videos) == 1


def test_the_run_end_leaves_the_env_open_and_usable(runs, run):
    env = start(recorded())
    runs.finish(run)
    assert env.unwrapped.closes == 0
    second = runs.init()
    play(env)
    assert [upload.shades for upload in runs.finish(second).videos] == [[2, 3, 4, 5]]
