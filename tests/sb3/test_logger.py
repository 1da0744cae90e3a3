"""What SB3's logger is given arrives, directly or through TensorBoard, on one axis."""

import io
import json
import os

import numpy as np
import PIL.Image
import pytest
import torch
import wandb
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Figure, HParam, Image, Video, configure

from wandb_gym_bridge.sb3 import WandbCallback

from ..support import video
from ..support.envs import FPS, Tiny
from .models import AtStep, make, steps_of

pytestmark = pytest.mark.needs("stable-baselines3")


def log(runs, **values):
    """The run, and the row of a dump that holds only `values`."""

    def dump(model):
        for key, value in values.items():
            model.logger.record(key, value, exclude=("stdout", "log", "json", "csv"))
        model.logger.dump(model.num_timesteps)

    run = runs.init(monitor_gym=False)
    make(PPO).learn(8, [WandbCallback(), AtStep(3, dump)])
    stored = runs.finish(run)
    return stored, next(row for row in stored.rows if row["global_step"] == 3)


def pixels(stored, value):
    assert value["_type"] == "image-file"
    return np.asarray(PIL.Image.open(io.BytesIO(stored.files[value["path"]])))


@pytest.mark.parametrize("scale", [lambda frames: frames, lambda frames: frames / 255])
def test_a_video(runs, scale):
    frames = torch.tensor(np.array([[video.frame(n) for n in (3, 4, 5)]])).permute(0, 1, 4, 2, 3)
    stored, row = log(runs, x=Video(scale(frames), FPS))
    (upload,) = stored.videos
    assert (upload.key, upload.shades, upload.row) == ("x", [3, 4, 5], row)
    assert video.decode(upload.data)[0]["fps"] == FPS


def test_images_text_arrays_and_hyperparameters(runs):
    picture = np.arange(50, 50 + 5 * 6 * 3, dtype=np.uint8).reshape(5, 6, 3)
    stored, row = log(
        runs,
        last=Image(picture, "HWC"),
        first=Image(torch.tensor(picture).permute(2, 0, 1), "CHW"),
        grey=Image(picture[..., 0], "HW"),
        text="hello",
        spread=torch.arange(9.0),
        hparams=HParam({"depth": 7}, {"loss": 0}),
    )
    assert all(np.array_equal(pixels(stored, row[key]), picture) for key in ("last", "first"))
    assert np.array_equal(pixels(stored, row["grey"])[..., 0], picture[..., 0])
    assert (row["text"], sum(row["spread"]["values"])) == ("hello", 9)
    assert json.loads(stored.config)["depth"]["value"] == 7


@pytest.mark.needs("matplotlib")
def test_a_figure(runs):
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(2, 1), dpi=50)
    stored, row = log(runs, plot=Figure(figure, close=True))
    assert pixels(stored, row["plot"]).shape[:2] == (50, 100)
    assert not pyplot.fignum_exists(figure.number)


def test_a_bad_value_costs_only_itself(runs, said):
    _, row = log(runs, bad=Video(torch.zeros(3), FPS), good=1)
    assert "SB3's value bad" in said.one_warning()
    assert row["good"] == 1


@pytest.mark.needs("tensorboard")
def test_a_logger_made_between_two_runs_that_sync(runs, said):
    runs.finish(runs.init(monitor_gym=False, sync_tensorboard=True))
    model = make(PPO)
    model.set_logger(configure("between", ["tensorboard"]))
    run = runs.init(monitor_gym=False, sync_tensorboard=True)
    model.learn(16, WandbCallback())
    assert "made before wandb.init" in said.one_warning()
    assert steps_of(runs.finish(run), "time/") == [8, 16]


@pytest.mark.needs("tensorboard")
@pytest.mark.parametrize("root", ["logs", "logs/PPO_1"])
def test_clips_and_metrics_share_a_step_key(runs, root):
    wandb.tensorboard.patch(root_logdir=os.path.abspath(root))
    run = runs.init(monitor_gym=False)
    model = make(PPO, tensorboard_log=os.path.abspath("logs"))
    model.learn(16, WandbCallback(eval_env=Tiny(), eval_every=8))
    stored = runs.finish(run)
    rows = [row for row in stored.rows if any(key.endswith("time/fps") for key in row)]
    (axis,) = {key for row in rows for key in row if key.endswith("global_step")}
    assert [row[axis] for row in rows] == [upload.row[axis] for upload in stored.videos] == [8, 16]
