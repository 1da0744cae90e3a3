"""The x axes that a script declares with `define_metric` give the training step."""

import gymnasium as gym
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._core import training_step
from wandb_gym_bridge._core.clip import clock
from wandb_gym_bridge._record.run_process.render_queue import RenderQueue

from ..support.clips import deliver
from ..support.envs import record

LIGHTNING = "trainer/global_step"


def steps_of(run, *rows):
    """The step of the moment before each row."""
    moments = []
    for row in rows:
        moments.append(clock())
        run.log(row)
    return [training_step.progress().step_at(each).number for each in moments]


def test_a_declared_key_gives_the_step_of_a_clip(runs, run):
    run.define_metric("*", step_metric=run.define_metric(LIGHTNING))
    record()
    run.log({"loss": 1, LIGHTNING: 700})
    (video,) = runs.finish(run).videos
    assert "training step 700" in video.caption


def test_of_several_the_highest_count_leads(run):
    for name, axis in {"val/*": "epoch", "train/*": "train/step", "eval/*": "eval/step"}.items():
        run.define_metric(name, step_metric=axis)
    rows = {"epoch": 1, "train/step": 200}, {"epoch": 2}, {"eval/step": 400}, {"other/step": 900}
    assert steps_of(run, *rows) == [200, 400, 400, None]


def test_an_axis_of_epochs_leaves_the_step_to_the_step_argument(run):
    run.define_metric("val/*", step_metric="epoch")
    run.log({"loss": 1}, step=1000)
    run.log({"epoch": 1}, step=2000)
    run.log({"loss": 1}, step=3000)
    assert training_step.progress().current() == 3000


@pytest.mark.parametrize("key", [LIGHTNING, "global_step"])
def test_an_axis_that_goes_back_is_not_followed_back(runs, run, key):
    run.define_metric("*", step_metric=LIGHTNING)
    assert steps_of(run, {key: 100}, {key: 0}, {key: 200}, {key: 0}) == [100, 200, 200, None]
    record()
    stored = runs.finish(run)
    assert "after step 200" in stored.videos[0].caption
    assert (stored.curve(key), stored.summary[key]) == ([100, 0, 200, 0, 200], 0)


def test_a_row_of_our_own_carries_the_key_where_wandb_would_not(runs, run):
    run.define_metric("train/*", step_metric="train/step", step_sync=False)
    run.log({"train/loss": 1, "train/step": 50})
    deliver(1)
    assert runs.finish(run).metrics[-1] == (1, {"train/step": 50})


def lightnings_logger(run):
    from lightning.pytorch.loggers import WandbLogger

    with pytest.MonkeyPatch.context() as patch:  # it declares its axis only for a run that it makes
        patch.setattr("wandb.run", None)
        patch.setattr("wandb.init", lambda **_: run)
        logger = WandbLogger()
        assert logger.experiment is run
    return logger


def torchrls_logger(run):
    from torchrl.record.loggers import WandbLogger

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wandb.init", lambda **_: run)
        return WandbLogger("any")


@pytest.mark.parametrize(
    ("make", "key"),
    [
        pytest.param(lightnings_logger, LIGHTNING, marks=pytest.mark.needs("lightning")),
        pytest.param(torchrls_logger, "train/step", marks=pytest.mark.needs("torchrl")),
    ],
)
def test_a_trainers_own_logger(runs, monkeypatch, make, key):
    clips = []
    monkeypatch.setattr(RenderQueue, "add", lambda _, new: clips.append(new.request.episode))
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    logger = make(run)
    env = gym.make("CartPole-v1", max_episode_steps=1)
    for step in (1000, 2000):
        env.reset()
        env.step(0)
        logger.log_metrics({"train/reward": 1.0}, step)
    rows = [row for row in runs.finish(run).rows if "episodes/return" in row]
    assert rows[-1][key] == clips[-1].global_step == 2000
