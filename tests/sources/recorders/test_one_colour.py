"""A recorder's clip of one colour is delivered, with one warning (cleanrl #468, Gymnasium #455)."""

import numpy as np
import pytest

from wandb_gym_bridge import configure

from ...support.envs import Tiny, record
from ...support.video import frame


def drawing(image):
    env = Tiny()
    env.render = image.copy
    return env


@pytest.mark.parametrize("stream", [False, True])
def test_black_clips_are_delivered_with_one_warning(runs, run, said, stream):
    configure(stream=stream)
    record(env=drawing(frame(0)), episodes=2)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0] * 4] * 2
    warning = said.one_warning()
    assert "rl-video-episode-0.mp4 is one colour" in warning
    assert "Check what render() returns" in warning


def test_a_still_picture_gets_no_warning(runs, run, said):
    image = frame(0)
    image[5, 7] = 255
    record(env=drawing(image))
    assert len(runs.finish(run).videos) == 1
    assert said.warnings == []


def test_save_video(runs, run, said):
    from gymnasium.utils.save_video import save_video

    save_video([np.full((16, 16, 3), (0, 0, 200), np.uint8)] * 4, "out", fps=8)
    assert len(runs.finish(run).videos) == 1
    assert "is one colour" in said.one_warning()
