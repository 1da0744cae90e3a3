"""What a caption says of a recorder's clip is true, or left out."""

import gymnasium as gym
import numpy as np
import pytest

from wandb_gym_bridge import configure, evaluation, set_step

from ...support.clips import caught_up, deliver
from ...support.envs import Tiny, always, play, record, recorded, start


def captions(stored):
    return [upload.caption for upload in stored.videos]


def test_set_step_names_the_step_and_gives_a_clips_own_row_its_axis(runs, run):
    for step in (100, np.int64(200)):
        set_step(step)
        record()
    stored = runs.finish(run)
    assert [row["global_step"] for row in stored.rows] == [100, 200]
    assert captions(stored)[1].endswith("episode 0, training step 200, 4 frames, return 7.5")
    with pytest.raises(TypeError):
        set_step(1.5)


def test_the_scripts_global_step_is_read_and_never_written_over(runs, run):
    run.log({"global_step": 50})
    deliver(0)
    set_step(7)
    deliver(1)
    run.log({"global_step": 60})
    deliver(2)
    stored = runs.finish(run)
    assert [row["global_step"] for row in stored.rows[:2]] == [50, 60]
    assert stored.summary["global_step"] == 60
    assert captions(stored)[0] == "0.mp4, training step 60, 3 frames"  # the row that it joined


def test_a_clip_has_the_step_that_is_logged_after_its_episode(runs, run):
    """gymnasium 0.29 writes the file before that row, and 1.x after it."""
    env = recorded()
    for step in (3, 6, 9):
        play(env)
        run.log({"global_step": step})
    env.close()
    assert [text.split(", ")[1:3] for text in captions(runs.finish(run))] == [
        [f"episode {episode}", f"training step {step}"] for episode, step in enumerate((3, 6, 9))
    ]


def test_a_clip_that_is_made_in_an_evaluation_block_goes_under_eval(runs, run):
    with evaluation():
        record()
    record(env=Tiny(first=9))
    found = [(upload.key, upload.shades[0]) for upload in runs.finish(run).videos]
    assert found == [("eval/videos", 0), ("videos", 9)]


@pytest.mark.needs("gymnasium>=1")
def test_frames_that_are_captured_between_steps(runs, run):
    """HighwayEnv #217."""

    class Smooth(Tiny):
        def step(self, action):
            env._capture_frame()
            return super().step(action)

    env = recorded(env=Smooth())
    play(env, 2)
    env.close()
    assert [text.split(", ", 2)[2] for text in captions(runs.finish(run))] == [
        "7 frames, return 7.5"
    ] * 2


@pytest.mark.needs("gymnasium>=1")
def test_batched_rewards_give_no_return_and_no_warning(runs, run):
    """IsaacLab #892."""

    class Batched(Tiny):
        def step(self, action):
            observation, _, done, _, info = super().step(action)
            return observation, np.ones(4), np.full(4, done), np.zeros(4, bool), info

    env = recorded(env=Batched())
    env.reset()
    for _ in range(3):
        env.step(0)
    env.close()
    assert captions(runs.finish(run)) == ["rl-video-episode-0.mp4, episode 0, 4 frames"]


@pytest.mark.needs("gymnasium>=1.2.1")
@pytest.mark.parametrize("outside", [False, True], ids=["in each env", "around them"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_returns_under_every_autoreset_mode(runs, run, mode, outside):
    def make():
        return Tiny(rewards=(1, 10, 100)) if outside else recorded(env=Tiny(rewards=(1, 10, 100)))

    envs = gym.vector.SyncVectorEnv([make], autoreset_mode=mode)
    if outside:
        envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
    envs.reset()
    for _ in range(11 if mode == "NextStep" else 9):
        ended = envs.step([0])[2]
        if mode == "Disabled" and ended[0]:
            envs.reset(options={"reset_mask": ended})
    envs.close()
    returns = [text.partition("return ")[2] for text in captions(runs.finish(run))]
    assert returns == ["3", "30", "300"]


def test_sub_envs_are_told_apart_by_their_index(runs, run):
    envs = gym.vector.SyncVectorEnv([lambda n=n: recorded(f"v{n}", Tiny(first=n)) for n in (0, 5)])
    envs.reset()
    envs.step([0, 0])
    envs.close()
    found = [(v.caption.rpartition(", ")[2], v.shades[0]) for v in runs.finish(run).videos]
    assert found == [("env 0", 0), ("env 1", 5)]


def test_other_recorders_are_told_apart_by_their_folder(runs, run):
    for folder in ("maps/ice", "maps/sand", "maps/ice"):
        record(folder)
    assert [text.split(", ")[-2] for text in captions(runs.finish(run))[1:]] == [
        "folder maps/sand",
        "folder maps/ice",
    ]


def test_any_folder_below_the_working_one_marks_an_evaluation(runs, run, monkeypatch, tmp_path):
    record("eval/videos")
    caught_up()
    monkeypatch.chdir("eval")
    record("videos/deeper")
    assert [upload.key for upload in runs.finish(run).videos] == ["eval/videos", "videos"]


@pytest.mark.parametrize("episodes", [0, 1])
def test_a_clip_cut_off_at_its_first_frame_goes_only_if_it_is_the_only_one(
    runs, run, said, episodes
):
    env = recorded()
    play(env, episodes)
    env.reset()
    env.close()
    assert [len(upload.shades) for upload in runs.finish(run).videos] == [4 if episodes else 1]
    assert ("1 skipped (cut off at its first frame: 1)" in said.lines[0]) == bool(episodes)


@pytest.mark.needs("stable-baselines3>=2.4")
def test_sb3s_recorder_names_the_training_step_and_leaves_no_stub(runs, run, said):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder

    env = VecVideoRecorder(DummyVecEnv([Tiny] * 8), "videos", lambda step: step in (4, 16), 4)
    PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(128)
    env.close()
    (last,) = captions(runs.finish(run))
    first, end = map(int, last.split("steps ")[1].split(",")[0].split("-"))
    assert first in (4, 5)
    assert "1 skipped (cut off at its first frame: 1)" in said.lines[0]
    assert 8 * (end - 1) <= int(last.split("training step ")[1].split(",")[0]) <= 8 * end


@pytest.mark.needs("gymnasium>=1")
@pytest.mark.parametrize(("late", "ending"), [(0, "3 frames, return 7.5"), (1, "2 frames")])
def test_a_recording_that_is_started_by_hand(runs, run, late, ending):
    """gym #501."""
    env = start(recorded(episode_trigger=lambda _: False), steps=late)
    env.start_recording("eval-iter0")
    for _ in range(3 - late):
        env.step(0)
    env.stop_recording()
    (upload,) = runs.finish(run).videos
    assert upload.key == "eval/videos"
    assert upload.caption.endswith(ending)


class Reaching(Tiny):
    """Only its second episode, which has the lowest return, ends in success."""

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"is_success": np.array([(self.steps == 3) == (self.episode == 1)])}


def test_the_last_step_says_whether_the_episode_succeeded(runs, run):
    record(env=Reaching(), episodes=2)
    assert [text.split(", ", 2)[2] for text in captions(runs.finish(run))] == [
        "did not succeed, return 7.5",
        "succeeded, return 7.5",
    ]


@pytest.mark.needs("gymnasium>=1.2.1")
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_recorder_shows_the_success_of_env_0(runs, run, mode):
    envs = gym.vector.SyncVectorEnv([Reaching, Tiny], autoreset_mode=mode)
    envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
    envs.reset()
    for _ in range(7 if mode == "NextStep" else 6):
        envs.step([0, 0])
    envs.close()
    outcomes = [text.split(", ")[2] for text in captions(runs.finish(run))]
    assert outcomes == ["did not succeed", "succeeded"]


@pytest.mark.once
def test_success_ranks_above_return(runs, run):
    configure(best_worst_of=3)
    record(env=Reaching(rewards=(3, 1, 2)), episodes=3)
    assert {upload.key: upload.name for upload in runs.finish(run).videos} == {
        "videos/best": "rl-video-episode-1.mp4",
        "videos/worst": "rl-video-episode-2.mp4",
    }
