"""gym 0.2x, beside gymnasium (cleanrl #397) and alone."""

import warnings
from typing import ClassVar

import pytest

from ...support.envs import FPS, Tiny, always, record
from ...support.video import frame

pytestmark = pytest.mark.needs("gym")


def legacy_env(folder="videos", render_mode="rgb_array", **options):
    import gym

    new_api = gym.__version__ >= "0.26"

    class Legacy(gym.Env):
        metadata: ClassVar = {
            "render_modes": [render_mode],
            "render_fps": FPS,
            "render.modes": [render_mode],
            "video.frames_per_second": FPS,
            "video.output_frames_per_second": FPS,
        }
        observation_space = gym.spaces.Box(-100, 100, (2,))
        action_space = gym.spaces.Discrete(2)

        def __init__(self):
            self.render_mode, self.tiny = render_mode, Tiny()

        def reset(self, **_):
            return self.tiny.reset() if new_api else self.tiny.reset()[0]

        def step(self, action):
            result = self.tiny.step(action)
            return result if new_api else (*result[:3], {})

        def render(self, *_, **__):
            return self.tiny.render() if render_mode else None

        def close(self):
            self.tiny.close()

    return gym.wrappers.RecordVideo(Legacy(), folder, **{"episode_trigger": always, **options})


def play(env, steps=3):
    env.reset()
    for _ in range(steps):
        env.step(0)
    return env


def test_either_librarys_recorder_works(runs, run):
    play(legacy_env("gym")).close()
    record(env=Tiny(first=10))
    old, new = runs.finish(run).videos
    assert old.caption == "rl-video-episode-0.mp4, episode 0, 4 frames, return 7.5"
    assert (old.shades, new.shades) == ([0, 1, 2, 3], [10, 11, 12, 13])


def test_the_run_end_finishes_the_clip_without_closing_the_env(runs, run):
    env = play(legacy_env(), steps=1)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]
    assert env.unwrapped.tiny.closes == 0


def test_a_disabled_recorder_is_explained(runs, run, said):
    """Gymnasium #398."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        play(legacy_env(render_mode=None)).close()
    assert runs.finish(run).rows == []
    assert "no usable render_mode" in said.lines[0]


def test_the_key_that_stock_wandb_gave_monitor_files(runs, run):
    play(legacy_env(name_prefix="openaigym.video.3.77")).close()
    assert [upload.key for upload in runs.finish(run).videos] == ["video.3"]


def test_alone_and_after_wandbs_own_patch(scripts):
    scripts.run(
        """
        import sys
        import wandb
        from tests.sources.recorders.test_legacy_gym import legacy_env, play
        for name in [name for name in sys.modules if name.startswith("gymnasium")]:
            del sys.modules[name]
        sys.modules["gymnasium"] = None
        wandb.gym.monitor()
        assert wandb.patched["gym"][0][0].startswith("gym.")
        del sys.modules["gymnasium"]
        import wandb_gym_bridge
        wandb.init(monitor_gym=True)
        play(legacy_env()).close()
        """,
        header="",
    )
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1, 2, 3]]


def test_every_second_episode_has_its_return(runs, run):
    env = legacy_env(episode_trigger=lambda episode: episode % 2 == 0)
    for _ in range(4):
        play(env)
    env.close()
    whole = [upload.caption for upload in runs.finish(run).videos if len(upload.shades) > 2]
    assert [caption.rpartition(", ")[2] for caption in whole] == ["return 7.5"] * 2


def test_a_clip_of_one_colour_warns(runs, run, said):
    env = legacy_env()
    env.unwrapped.tiny.render = lambda: frame(0)
    play(env).close()
    assert len(runs.finish(run).videos) == 1
    assert "is one colour" in said.one_warning()
