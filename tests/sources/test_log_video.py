"""`log_video`."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import wandb

from wandb_gym_bridge import configure, log_video, set_step, watch

from ..support.clips import caught_up, deliver
from ..support.envs import Tiny, record
from ..support.video import decode, frame, is_playable, mp4

VIDEO = np.stack([frame(number, (15, 21)) for number in (3, 9, 20)])
FORMS = {
    "channels last": VIDEO,
    "channels first": VIDEO.transpose(0, 3, 1, 2),
    "grey": VIDEO[..., 0],
    "one channel": VIDEO[..., :1],
    "RGBA": np.concatenate([VIDEO, np.full_like(VIDEO[..., :1], 255)], axis=3),
    "floats to 1": VIDEO / 255,
    "floats to 255": VIDEO.astype(np.float32),
    "wide integers": VIDEO.astype(np.int64),
    "a list": list(VIDEO),
}


def test_every_form_gives_the_same_video_and_is_left_unchanged(runs):
    run = runs.init(monitor_gym=False)
    for name, video in FORMS.items():
        before = np.array(video)
        log_video(video, key=name)
        assert np.array_equal(video, before)
    log_video(iter(VIDEO), key="an iterator")
    found = {upload.key: upload for upload in runs.finish(run).videos}
    assert {key: upload.shades for key, upload in found.items()} == {
        key: [3, 9, 20] for key in [*FORMS, "an iterator"]
    }
    assert is_playable(found["grey"].data)


@pytest.mark.once
@pytest.mark.needs("torch")
def test_tensors(runs, run):
    import torch

    log_video((torch.tensor(VIDEO).permute(0, 3, 1, 2) / 255).requires_grad_())
    log_video(torch.tensor(VIDEO).to(torch.bfloat16))
    assert [upload.shades for upload in runs.finish(run).videos] == [[3, 9, 20]] * 2


@pytest.mark.once
@pytest.mark.parametrize("axes", [(0, 1, 2, 3, 4), (0, 1, 4, 2, 3)])
def test_a_batch_gives_one_tiled_video(runs, run, axes):
    """wandb #5961."""
    batch = np.array([[frame(first + time) for time in range(2)] for first in (5, 10, 20)])
    log_video(batch.transpose(axes))
    (upload,) = runs.finish(run).videos
    centres = [
        np.rint(image[64::128, 64::128, 0] / 10).tolist() for image in decode(upload.data)[1]
    ]
    assert centres == [[[5, 10], [20, 0]], [[6, 11], [21, 0]]]


@pytest.mark.once
@pytest.mark.needs("ml-dtypes")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_number_types_of_jax_and_numpy(runs, run):
    from ml_dtypes import bfloat16  # which is JAX's

    log_video((VIDEO / 255).astype(bfloat16), fps=np.float32(50))
    (upload,) = runs.finish(run).videos
    assert (upload.shades, decode(upload.data)[0]["fps"]) == ([3, 9, 20], 50)


@pytest.mark.once
def test_it_needs_no_import_before_init(scripts):
    code = """
        import numpy, wandb
        wandb.init()
        import wandb_gym_bridge
        wandb_gym_bridge.log_video(numpy.zeros((3, 16, 16)))
    """
    scripts.run(code, header="")
    assert scripts.stored.names == ["video-0.mp4"]


def test_it_follows_the_rows_the_labels_and_the_budgets(runs, run, said):
    configure(best_worst_of=3)
    set_step(40)
    Path("mine.mp4").write_bytes(mp4())
    log_video(Path("mine.mp4"), episode_return=9)
    for score in (5, -1):
        log_video(VIDEO, fps=4, episode_return=np.float32(score))
    run.log({"loss": 1}, step=6)
    best, worst = runs.finish(run).videos
    assert (best.key, best.row["_step"], best.data) == ("videos/best", 6, mp4())
    assert worst.caption == "video-1.mp4, training step 40, 3 frames, return -1"
    assert decode(worst.data)[0]["fps"] == 4


@pytest.mark.once
@pytest.mark.parametrize(
    ("video", "options", "error", "words"),
    [
        (np.zeros((20, 16, 3)), {}, ValueError, "could be read two ways"),
        (np.zeros((9, 3, 16, 3)), {}, ValueError, "could be read two ways"),
        (np.zeros((2, 2, 9, 16, 16, 3)), {}, ValueError, "must have the shape"),
        (np.zeros((0, 9, 16, 16, 3)), {}, ValueError, "no frames"),
        (np.zeros((9, 16, 16, 7)), {}, ValueError, "a frame has"),
        (np.zeros((0, 16, 16, 3)), {}, ValueError, "no frames"),
        (["a", "b"], {}, ValueError, "must be numbers"),
        (b"bytes", {}, TypeError, "must be a path"),
        (VIDEO, {"fps": 0}, ValueError, "fps must be"),
        (VIDEO, {"key": 5}, ValueError, "key must be"),
    ],
)
def test_bad_input_gets_a_clear_error(run, video, options, error, words):
    with pytest.raises(error, match=words):
        log_video(video, **options)


@pytest.mark.once
def test_an_iterables_error_passes_and_its_frames_are_not_held(runs, run):
    def frames(error=None):
        yield from (frame(number, (200, 200)) for number in range(600))
        if error:
            raise error

    with pytest.raises(KeyError, match="mine"):
        log_video(frames(KeyError("mine")))
    tracemalloc.start()
    log_video(frames())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * 200 * 200 * 3 / 5
    assert [len(upload.shades) for upload in runs.finish(run).videos] == [600]


@pytest.mark.once
def test_with_no_run_there_is_one_hint(said):
    log_video(VIDEO)
    log_video(VIDEO)
    assert "Call wandb.init first" in said.one_warning()


def test_a_file_that_the_script_logs_after_us_gets_one_hint(runs, run, said):
    """cleanrl PR 385."""
    for number in range(2):
        run.log({"mine": wandb.Video(str(deliver(number)), format="mp4")})
    assert "so it shows twice. Remove that call" in said.one_warning()


def test_a_file_that_the_script_logs_before_us_appears_once(runs, run, said):
    """rsl_rl PR 161."""
    watch("out")
    Path("out").mkdir()
    Path("a.mp4").write_bytes(mp4())
    run.log({"mine": wandb.Video("a.mp4", format="mp4")})
    Path("a.mp4").rename("out/a.mp4")
    assert [upload.key for upload in runs.finish(run).videos] == ["mine"]
    assert "1 skipped (logged by the script: 1)" in said.lines[0]


@pytest.mark.once
@pytest.mark.parametrize(
    ("change", "cure"),
    [
        (lambda f: f / 255, 'astype("uint8")'),
        (lambda f: f.transpose(2, 0, 1), "transpose(1, 2, 0)"),
    ],
)
def test_a_recorder_whose_frames_moviepy_would_spoil_warns(runs, run, said, change, cure):
    """popgym-arcade PR 10."""
    env = Tiny(first=5)
    env.render = lambda: change(Tiny.render(env))
    record(env=env, episodes=2)
    caught_up()
    assert cure in said.one_warning()


@pytest.mark.parametrize(
    ("side", "max_height", "times"), [(10, None, 24), (10, 50, 4), (130, None, 1)]
)
def test_tiny_frames_are_enlarged_with_sharp_pixels(runs, run, side, max_height, times):
    configure(max_height=max_height)
    board = np.indices((side, side)).sum(axis=0) % 2 * 255
    log_video(np.stack([board, board]).astype(np.uint8))
    (upload,) = runs.finish(run).videos
    expected = board.repeat(times, axis=0).repeat(times, axis=1)
    assert np.abs(decode(upload.data)[1][0][:, :, 0] - expected).max() < 64


@pytest.mark.once
def test_frames_of_only_0_and_1_get_the_cause_and_the_cure(runs, run, said):
    image = np.eye(16, dtype=np.uint8)
    log_video([image, image.copy()])
    cure = said.one_warning().partition("Pass each as ")[2].removesuffix(".")
    log_video([eval(cure, {"frame": image}) for _ in range(2)])
    assert decode(runs.finish(run).videos[1].data)[1][0].max() > 240


@pytest.mark.once
def test_a_list_of_one_array_warns(runs, run, said):
    """It may be a still that was meant, so it goes up."""
    log_video([np.eye(16)] * 3)
    assert "collect frame.copy()" in said.one_warning()
    assert len(runs.finish(run).videos) == 1
