"""wandb's own patch, a fix that it may ship, and the workarounds that users paste."""

import pytest

IMPORTS = """\
import gc, os, warnings
import wandb
from gymnasium.wrappers import RecordVideo
from tests.support.envs import *
"""
BRIDGE = "import wandb_gym_bridge\n"

# After wandb PR 11379, as its description has it.
PATCH = """
def patch(method):
    original = getattr(RecordVideo, method)

    def logging(self):
        path = self.recording and os.path.join(self.video_folder, f"{self._video_name}.mp4")
        original(self)
        if path:
            wandb.log({"theirs": wandb.Video(path, format="mp4")})

    setattr(RecordVideo, method, logging)
    wandb.patched["gym"].append(["gymnasium.wrappers.RecordVideo", method])
"""


@pytest.mark.needs("gymnasium>=1")
@pytest.mark.once
@pytest.mark.parametrize("is_first", [True, False], ids=["before us", "after us"])
@pytest.mark.parametrize("method", ["stop_recording", "close"])
def test_another_patch_stays_whole_and_nothing_doubles(scripts, method, is_first):
    lines = [f"patch({method!r})\n", BRIDGE][:: 1 if is_first else -1]
    scripts.run(
        """
        from gymnasium.utils.save_video import save_video
        wandb.init(monitor_gym=True)
        record()
        save_video([frame(9)] * 2, "saved", fps=FPS)
        """,
        header=IMPORTS + PATCH + "".join(lines),
        warnings=["one colour"],
    )
    arrived = [(upload.key, upload.shades) for upload in scripts.stored.videos]
    assert arrived == [("theirs", [0, 1, 2, 3]), ("videos", [9, 9])]
    assert len(scripts.stored.mp4s) == 2


@pytest.mark.parametrize(
    "order",
    [
        pytest.param("monitor()\n" + BRIDGE, id="before us"),
        pytest.param("monitor(); monitor()\n" + BRIDGE, id="twice", marks=pytest.mark.once),
        pytest.param(BRIDGE + "monitor()\n", id="after us", marks=pytest.mark.once),
    ],
)
def test_wandbs_patch_is_undone_wholly(scripts, order):
    scripts.run(
        """
        wandb.init()
        inner = Tiny()
        start(recorded(env=inner))
        gc.collect()
        assert inner.closes == 0
        assert not wandb.patched["gym"]
        recorded().close()
        wandb_gym_bridge.uninstall()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            start(recorded())
            gc.collect()
        assert any("Unable to save last video" in str(each.message) for each in caught)
        """,
        header=IMPORTS + "from wandb.integration.gym import monitor\n" + order,
    )
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1]]


@pytest.mark.needs("gymnasium>=1")
@pytest.mark.once
def test_a_wrapper_around_wandbs_patch_still_runs(scripts):
    scripts.run(
        """
        wandb.gym.monitor()
        stock, closed = RecordVideo.close, []
        RecordVideo.close = lambda self: closed.append(stock(self))
        import wandb_gym_bridge
        wandb.init(monitor_gym=True)
        record()
        assert len(closed) == 1
        """,
        header=IMPORTS,
    )
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1, 2, 3]]
