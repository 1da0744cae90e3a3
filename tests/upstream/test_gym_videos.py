"""upstream/gym_videos.py in the place of wandb's own integration, without the bridge."""

import pytest

HEADER = """\
import atexit, os, sys, wandb, wandb.integration.gym
from upstream import gym_videos
wandb.integration.gym.monitor = gym_videos.monitor
atexit.register(lambda: "wandb_gym_bridge" in sys.modules and os._exit(9))
run = wandb.init(monitor_gym=True)
from tests.support.envs import *
"""


def test_each_video_arrives_once_and_the_scripts_rows_stay(scripts):
    done = scripts.run(
        """
        gym_videos.monitor()  # a second call changes nothing
        record("a", episodes=2)
        run.log({"n": 0}, step=0)
        if not (child := os.fork()):
            record("child")
            os._exit(0)
        os.waitpid(child, 0)
        run.log({"n": 1}, step=1)
        record("b", Tiny(first=10))
        recorded("never reset").close()
        run.log({"n": 2}, step=2)
        wandb.Video = None
        record("unlogged")
        run.finish()
        record("after the run")
        """,
        header=HEADER,
    )
    assert scripts.stored.metrics == [(step, {"n": step}) for step in range(3)]
    assert [(video.row["_step"], video.key, video.shades) for video in scripts.stored.videos] == [
        (0, "videos", [0, 1, 2, 3]),
        (0, "videos_2", [4, 5, 6, 7]),
        (1, "videos", [10, 11, 12, 13]),
    ]
    assert done.stderr.count("Could not log") == 1


def test_a_vector_env(scripts):
    scripts.run(
        """
        envs = gym.vector.SyncVectorEnv([Tiny, Tiny])
        if hasattr(getattr(gym.wrappers, "vector", None), "RecordVideo"):
            envs = gym.wrappers.vector.RecordVideo(envs, "videos", episode_trigger=always)
        else:  # before 1.2.1, a sub-env has the recorder
            envs = gym.vector.SyncVectorEnv([recorded, Tiny])
        envs.reset()
        envs.step([0, 0])
        envs.close()
        run.log({"n": 0})
        """,
        header=HEADER,
    )
    assert scripts.stored.metrics == [(0, {"n": 0})]
    assert [video.shades for video in scripts.stored.videos] == [[0, 1]]


@pytest.mark.needs("stable-baselines3")
def test_stable_baselines3(scripts):
    scripts.run(
        """
        from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder
        envs = DummyVecEnv([lambda: Tiny(length=99)])
        envs = VecVideoRecorder(envs, "videos", lambda step: step % 6 == 0, video_length=2)
        envs.reset()
        for step in range(11):
            envs.step([0])
            run.log({"n": step}, step=step)
        envs.close()
        """,
        header=HEADER,
    )
    assert scripts.stored.metrics == [(step, {"n": step}) for step in range(11)]
    first, second = (video.shades for video in scripts.stored.videos)
    assert first[:2] == [0, 1]
    assert second[0] in (6, 7)  # the versions differ by a step


def test_shared_mode(scripts):
    scripts.run(
        """
        record(episodes=2)
        run.log({"n": 0})
        """,
        header=HEADER.replace("monitor_gym=True", "monitor_gym=True, settings={'mode': 'shared'}"),
    )
    assert [(video.key, video.shades) for video in scripts.stored.videos] == [
        ("videos", [0, 1, 2, 3]),
        ("videos", [4, 5, 6, 7]),
    ]
    assert [row["n"] for row in scripts.stored.rows if "n" in row] == [0]


@pytest.mark.needs("tensorboard", "torch")
def test_tensorboard_sync(scripts):
    scripts.run(
        """
        from torch.utils.tensorboard import SummaryWriter
        with SummaryWriter("logs") as writer:
            for step in range(3):
                record(f"videos{step}", Tiny(first=4 * step))
                writer.add_scalar("n", step, 100 * step)
        run.finish()
        """,
        header=HEADER.replace("monitor_gym=True", "monitor_gym=True, sync_tensorboard=True"),
    )
    videos = scripts.stored.videos
    assert [(video.key, video.shades[0]) for video in videos] == [("videos", n) for n in (0, 4, 8)]
    rows = [(row["global_step"], row["n"]) for row in scripts.stored.rows if "n" in row]
    assert rows == [(0, 0), (100, 1), (200, 2)]


def test_a_render_that_paints_one_array(scripts):
    scripts.run(
        """
        env, canvas = Tiny(), frame(0)
        env.render = lambda: np.copyto(canvas, Tiny.render(env)) or canvas
        record(env=env)
        """,
        header=HEADER,
    )
    assert [video.shades for video in scripts.stored.videos] == [[0, 1, 2, 3]]
