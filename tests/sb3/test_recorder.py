"""`VecVideoRecorder`, and the training step of a clip."""

import gc
import weakref

import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.atari_wrappers import EpisodicLifeEnv, MaxAndSkipEnv
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecVideoRecorder
from torch.utils.tensorboard import SummaryWriter

from wandb_gym_bridge import configure

from ..conftest import is_installed
from ..support.envs import Tiny, record, recorded
from ..support.workers import make_vector, step

pytestmark = pytest.mark.needs("stable-baselines3")


def vec_recorder(venv=None, every=5, length=2):
    venv = venv or DummyVecEnv([lambda: Tiny(length=99)])
    return VecVideoRecorder(venv, "videos", lambda step: step % every == 0, video_length=length)


@pytest.mark.parametrize("stream", [False, True])
def test_three_triggers_give_three_different_videos(runs, run, stream):
    """stable-baselines3 #2061: 2.4.0 writes them all to one file."""
    configure(stream=stream)
    env = vec_recorder()
    env.reset()
    for _ in range(11):
        step(env)
    uploads = runs.finish(run).videos
    env.close()
    assert [upload.shades for upload in uploads] == [[0, 1, 2], [5, 6, 7], [10, 11]]
    assert [upload.caption.split(", ", 1)[1] for upload in uploads] == [
        "steps 0-2, 3 frames",
        "steps 5-7, 3 frames",
        "steps 10-11, 2 frames",
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_reset_in_mid_clip_gives_two_clips_one_name(runs, run, stream):
    configure(stream=stream)
    env = vec_recorder(every=1, length=5)
    for _ in range(2):
        env.reset()
        step(env)
    env.close()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("monitored", [True, False])
def test_the_return_is_monitors_and_never_the_normalized_one(runs, run, monitored):
    venv = VecNormalize(DummyVecEnv([lambda: Monitor(Tiny()) if monitored else Tiny()]))
    env = vec_recorder(venv, every=99, length=3)
    env.reset()
    for _ in range(3):
        step(env)
    (upload,) = runs.finish(run).videos
    assert upload.caption.endswith("4 frames, return 7.5" if monitored else "4 frames")


class Lives(Tiny):
    """A game of 24 frames, which pays 1 for every fourth, and loses a life after every eighth."""

    def __init__(self):
        super().__init__(length=24)
        self.ale = self

    def lives(self):
        return 3 - self.steps // 8

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.steps % 4 == 0), *rest


def atari_like(episodic_life=True):
    env = MaxAndSkipEnv(Monitor(Lives()), skip=2)
    return DummyVecEnv([lambda: EpisodicLifeEnv(env) if episodic_life else env])


def play_lives(env, lives):
    env.reset()
    for _ in range(lives):
        while not env.step(np.zeros(1, int))[2][0]:
            pass


@pytest.mark.parametrize(("episodic_life", "lives"), [(True, 3), (False, 1)])
def test_a_whole_game_has_monitors_return(runs, run, episodic_life, lives):
    """stable-baselines3 #1525."""
    env = vec_recorder(atari_like(episodic_life), every=99, length=99)
    play_lives(env, lives)
    env.close()
    (upload,) = runs.finish(run).videos
    assert upload.caption.endswith("return 6")


@pytest.mark.parametrize(("before", "filmed"), [(0, 1), (2, 1), (1, 2), (0, 4), (0, 6)])
def test_less_or_more_than_one_game_has_no_return(runs, run, before, filmed):
    venv = atari_like()
    play_lives(venv, before)
    env = vec_recorder(venv, every=99, length=99)
    play_lives(env, filmed)
    env.close()
    (upload,) = runs.finish(run).videos
    assert "return" not in upload.caption


@pytest.mark.needs("stable-baselines3>=2.4")
def test_frames_are_freed_without_the_collector():
    """stable-baselines3 #2134."""
    env = vec_recorder()
    env.reset()
    frame = weakref.ref(env.recorded_frames[0])
    gc.disable()
    try:
        step(env)
        step(env)
        assert frame() is None
    finally:
        gc.enable()


def test_a_subclass_with_no_render_mode_is_explained(runs, run, said):
    class Mine(VecVideoRecorder):
        def __del__(self):
            pass

    with pytest.raises(AssertionError, match="render_mode"):
        Mine(DummyVecEnv([lambda: Tiny(render_mode=None)]), "videos", bool)
    runs.finish(run)
    assert "no usable render_mode" in said.lines[0]


@pytest.mark.parametrize("algorithm", [DQN, PPO])
def test_a_clip_carries_the_true_training_step(runs, run, algorithm):
    """wandb #1141. The two workers' 5-step episodes end during the steps 9 and 10."""
    env_fns = [lambda: recorded(env=Tiny(length=5), episode_trigger=lambda n: n == 0), Tiny]
    envs = make_vector("subproc", env_fns=env_fns, reset=False)
    options = {"n_steps": 8, "batch_size": 16} if algorithm is PPO else {"buffer_size": 100}
    model = algorithm("MlpPolicy", envs, **options).learn(16)
    record("eval", Tiny(length=7))
    envs.close()
    steps = {upload.key: upload.row["global_step"] for upload in runs.finish(run).videos}
    assert steps == {"videos": 10, "eval/videos": model.num_timesteps}

    later = runs.init()
    record()
    assert "global_step" not in runs.finish(later).videos[0].row


def test_without_a_model_the_step_is_that_of_tensorboards_next_event(runs, run):
    record(name_prefix="before")
    with SummaryWriter("runs") as writer:
        writer.add_scalar("loss", 1, 640)
        writer.add_text("note", "has no step")
    record(name_prefix="after")
    uploads = runs.finish(run).videos
    assert [upload.row.get("global_step") for upload in uploads] == [640, 640]
    steps = [upload.caption.split(", ")[2] for upload in uploads]
    assert steps == ["training step 640", "after step 640"]


ORIGINAL_REPORT = """
import wandb
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder
from wandb.integration.sb3 import WandbCallback
from tests.support.envs import Tiny

run = wandb.init(sync_tensorboard=True, monitor_gym=True)
env = DummyVecEnv([lambda: Tiny(length=99)])
env = VecVideoRecorder(env, "videos", lambda step: step % 7 == 0, video_length=3)
model = PPO("MlpPolicy", env, n_steps=8, batch_size=8, tensorboard_log="runs")
model.learn(16, callback=WandbCallback(gradient_save_freq=1, model_save_path="models"))
run.finish()
"""


@pytest.mark.parametrize(
    "ending", ["env.close()", pytest.param("", marks=pytest.mark.once, id="wandb's guide")]
)
def test_the_original_report(scripts, ending):
    """stable-baselines3 #2055."""
    scripts.run(ORIGINAL_REPORT + ending, header="import wandb_gym_bridge\n")
    uploads = scripts.stored.videos
    assert [upload.shades for upload in uploads] == [[0, 1, 2, 3], [7, 8, 9, 10], [14, 15, 16]]
    assert [upload.row["global_step"] for upload in uploads] == [3, 10, 16]  # their last frames'
    assert [upload.key for upload in uploads] == ["videos"] * 3
    assert any("train/loss" in row for row in scripts.stored.rows)


def test_control_without_the_import(scripts):
    scripts.run(ORIGINAL_REPORT + "env.close()", header="")
    assert len(scripts.stored.mp4s) == (0 if is_installed("stable-baselines3>=2.4") else 2)


@pytest.mark.once
def test_rl_zoo3_order(scripts, tmp_path):
    scripts.run(
        """
        import wandb_gym_bridge
        from stable_baselines3 import PPO
        from tests.support.envs import recorded
        import wandb
        wandb.init(monitor_gym=True, sync_tensorboard=True)
        env = recorded(episode_trigger=lambda episode: episode in (0, 2))
        model = PPO("MlpPolicy", env, n_steps=8, batch_size=8).learn(8)
        model.env.close()
        model.save("model")
        """,
        header="",
    )
    assert (tmp_path / "model.zip").exists()
    assert scripts.stored.names == ["rl-video-episode-0.mp4", "rl-video-episode-2.mp4"]
