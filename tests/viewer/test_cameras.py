import io

import numpy as np
import pytest
from PIL import Image

pytestmark = [pytest.mark.once, pytest.mark.needs("playwright", "mujoco", "gymnasium>=1.1")]


def test_another_camera_shows_the_step_that_is_held(begin, serve, visit):
    from ..record.test_true_poses import Room, episode

    training = begin(env=Room())
    episode(training.env)
    training.finish()
    viewer = visit(serve())
    assert viewer["#camera option"].all_text_contents() == ["Default", "front", "top"]
    viewer.wait_for_videos(1)
    viewer.hold(2)
    pictures = []
    for camera in ("front", "top"):
        viewer["#camera"].select_option(camera)
        viewer.wait_for_videos(1)
        viewer.wait_at(2)
        pictures.append(np.array(Image.open(io.BytesIO(viewer.download("Frame"))), int))
    assert np.abs(pictures[0] - pictures[1]).max() > 100
