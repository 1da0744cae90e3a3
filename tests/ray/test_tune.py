import json
from pathlib import Path

import pytest
from ray import tune
from ray.air.integrations.wandb import WandbLoggerCallback
from ray.rllib.algorithms.ppo import PPOConfig

from wandb_gym_bridge import configure
from wandb_gym_bridge._core.clip import Clip
from wandb_gym_bridge._wiring.ray.results import Results
from wandb_gym_bridge.rllib import VideoCallback

from .algorithms import configured

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]


def test_under_tune_each_trial_gets_its_own_videos(server, tmp_path):
    config = configured().environment(env_config={"length": tune.grid_search([3, 5])})
    run_config = tune.RunConfig(
        name="videos",
        storage_path=str(tmp_path),
        stop={"training_iteration": 2},
        callbacks=[WandbLoggerCallback(project="project")],
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    results = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    assert (len(results), results.errors) == (2, [])
    for result in results:
        uploads = server.runs[result.metrics["trial_id"]].videos
        assert [(upload.row["_step"], upload.key) for upload in uploads] == [
            (step, key) for step in (1, 2) for key in ("videos/best", "videos/worst")
        ]
        assert {len(v.shades) for v in uploads} == {result.config["env_config"]["length"] + 1}
        for line in Path(result.path, "result.json").read_text().splitlines():
            assert len(json.loads(line)["videos/best"]) < 100
        files = [file for file in (tmp_path / "videos").rglob("*") if "wandb" not in file.parts]
        saved = [file.read_bytes() for file in files if file.is_file()]
        forms = [form for v in uploads for form in (v.data, v.data.hex().encode())]
        assert not any(form in content for form in forms for content in saved)

    restored = tune.Tuner.restore(str(tmp_path / "videos"), "PPO").fit()
    assert (len(restored), restored.errors) == (2, [])
    algorithm = PPOConfig().algo_class.from_checkpoint(restored[0].checkpoint.path)
    assert isinstance(algorithm.callbacks[0], VideoCallback)
    assert algorithm.iteration == 2
    algorithm.stop()


TUNING = """
import functools, os, ray
from ray import tune
from ray.air.integrations.wandb import WandbLoggerCallback
from tests.ray.algorithms import VideoCallback, configured

def fit(config, *callbacks):
    options = {"stop": {"training_iteration": 2}, "callbacks": list(callbacks), "verbose": 0}
    run_config = tune.RunConfig(storage_path=os.getcwd(), **options)
    return tune.Tuner("PPO", param_space=config, run_config=run_config).fit()[0].metrics

ray.init(_node_ip_address="127.0.0.1")
wandb_gym_bridge.configure(key="clips", min_interval=3600)
config = configured(functools.partial(VideoCallback, replay=True)).training(
    train_batch_size_per_learner=200
)
config.env, config.env_config = "CartPole-v1", {}
trial = fit(config, WandbLoggerCallback(project="project"))["trial_id"]
open("trial", "w").write(trial)
wandb_gym_bridge.configure(disabled=True, min_interval=None)
assert not [key for key in fit(configured()) if "clips" in key or "videos" in key]
"""


def test_the_drivers_settings_hold_in_trials_after_plain_ray_init(cluster, server, scripts):
    scripts.run(TUNING, env={"RAY_ADDRESS": cluster.address})
    uploads = server.runs[Path("trial").read_text()].videos
    assert [(v.row["_step"], v.key) for v in uploads] == [
        (1, "clips"),
        (1, "clips/best"),
        (1, "clips/worst"),
    ]
    assert Path("returns").exists()
    assert not Path("renders").exists()


def test_a_trial_keeps_to_max_megabytes(said):
    configure(max_megabytes=1)
    results = Results()
    for rank, size in {"best": 600_000, "worst": 600_000, "small": 400_000}.items():
        results.add(Clip("iteration-1.mp4", rank=rank), bytes(size))
    assert list(results.take()) == ["videos/best", "videos/small"]
    assert "max_megabytes=1 " in said.one_warning()
