"""`wandb_gym_bridge.sb3.WandbCallback`: metrics and evaluation videos."""

import inspect
import random
from pathlib import Path

import numpy as np
import pytest
import torch
import wandb
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from wandb.integration.sb3 import WandbCallback as StockCallback

from wandb_gym_bridge.sb3 import WandbCallback

from ..support.clips import deliver
from ..support.envs import Tiny
from .models import Continuous, make, make_synced, steps_of

pytestmark = pytest.mark.needs("stable-baselines3")
ENDLESS = 10**6


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).tolist()


def test_it_takes_wandbs_arguments():
    stock, ours = (inspect.signature(cls).parameters for cls in (StockCallback, WandbCallback))
    assert issubclass(WandbCallback, StockCallback)
    assert [(p.name, p.default) for p in stock.values()] == [
        (p.name, p.default) for p in ours.values() if p.kind is not p.KEYWORD_ONLY
    ]


@pytest.mark.parametrize(
    ("algorithm", "n_envs", "length", "cause"),
    [
        (SAC, 1, ENDLESS, "log_interval=4 counts episodes, and none ended in 16 steps over 1 env."),
        (DQN, 8, 6, "log_interval=4 counts episodes, and none ended in 16 steps over 8 envs."),
    ],
)
def test_episodes_that_do_not_end(runs, said, algorithm, n_envs, length, cause):
    run, model = make_synced(runs, algorithm, n_envs=n_envs, length=length)
    model.learn(32 if n_envs > 1 else 40, callback=WandbCallback(max_silent_steps=16))
    assert cause in said.one_warning()
    stored = runs.finish(run)
    assert steps_of(stored, "time/") == [16, 32, 40][: 2 if n_envs > 1 else 3]
    assert steps_of(stored, "train/")[-1] == model.num_timesteps


def test_rare_rollout_dumps_warn_at_the_start(runs, said):
    class Check(BaseCallback):
        def _on_step(self):
            assert len(said.warnings) == 1
            return True

    run, model = make_synced(runs, PPO)
    model.learn(40, callback=[WandbCallback(max_silent_steps=16), Check()], log_interval=100)
    assert "log_interval=100 counts rollouts, so it dumps every 800 steps" in said.one_warning()
    stored = runs.finish(run)
    assert [steps_of(stored, p) for p in ("time/", "train/", "rollout/")] == [[16, 32, 40]] * 3


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_without_monitor_episodes_equal_monitors(runs, said, algorithm):
    def episodes(wrap):
        run = runs.init(monitor_gym=False)
        env_fns = [lambda n=n: wrap(Tiny(length=n, rewards=(1.5, -4, 7))) for n in (3, 5)]
        model = make(algorithm, VecNormalize(DummyVecEnv(env_fns)))
        callback = WandbCallback()
        for _ in range(2):
            model.learn(32, callback=callback, reset_num_timesteps=False)
        rows = [row for row in runs.finish(run).rows if "rollout/ep_rew_mean" in row]
        return [(row["rollout/ep_rew_mean"], row["rollout/ep_len_mean"]) for row in rows]

    expected = episodes(Monitor)
    assert expected
    assert episodes(lambda env: env) == expected
    assert "has no Monitor" in said.one_warning()


@pytest.mark.parametrize("cause", ["has no writer to sync", "made before wandb.init"])
def test_with_no_synced_writer_values_go_directly(runs, said, cause):
    model = make(PPO)
    if "before" in cause:
        model.set_logger(configure("runs", ["tensorboard"]))
    run = runs.init(monitor_gym=False, sync_tensorboard=True)
    model.learn(16, callback=WandbCallback())
    assert cause in said.one_warning()
    stored = runs.finish(run)
    assert steps_of(stored, "time/") == steps_of(stored, "rollout/") == [8, 16]
    assert steps_of(stored, "train/loss")[-1] == 16


@pytest.mark.once
def test_tensorboard_need_not_be_installed(scripts):
    scripts.run("""
        import sys
        sys.modules["tensorboard"] = None
        from stable_baselines3 import PPO
        from wandb_gym_bridge.sb3 import WandbCallback
        wandb.init()
        PPO("MlpPolicy", Tiny(), n_steps=8, batch_size=8).learn(8, callback=WandbCallback())
    """)
    assert steps_of(scripts.stored, "rollout/") == steps_of(scripts.stored, "train/") == [8]


@pytest.mark.parametrize("stride", [1, 8])
def test_direct_values_take_no_step_from_the_script(runs, stride):
    class Script(BaseCallback):
        def _on_rollout_end(self):
            wandb.log({"mine": 1, "global_step": -1}, step=self.num_timesteps // 8 * stride)

        def _on_step(self):
            return True

    run = runs.init(monitor_gym=False)
    make(PPO).learn(24, callback=[WandbCallback(), Script()])
    stored = runs.finish(run)
    mine = [(step, row) for step, row in stored.metrics if "mine" in row]
    assert mine == [(n * stride, {"mine": 1, "global_step": -1}) for n in (1, 2, 3)]
    assert steps_of(stored, "time/") == [8, 16, 24]


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_a_healthy_run_gets_the_rows_of_wandbs_callback(runs, algorithm):
    def rows(callback_class, **options):
        run, model = make_synced(runs, algorithm)
        model.learn(40, callback=callback_class(**options))
        found = [{**row, "time/fps": None} for _, row in runs.finish(run).metrics]
        wandb.tensorboard.unpatch()
        return found

    expected = rows(StockCallback)
    assert len(expected) >= 3
    # A PPO rollout is longer than this, and DQN dumps exactly this often.
    assert rows(WandbCallback, max_silent_steps=4 if algorithm is PPO else 12) == expected


def test_a_second_learn_with_the_same_logger(runs):
    run = runs.init(monitor_gym=False)
    model = make(PPO)
    model.set_logger(configure("logs", []))
    for _ in range(2):
        model.learn(16, callback=WandbCallback(), reset_num_timesteps=False)
    assert model.logger.output_formats == []
    assert steps_of(runs.finish(run), "time/") == [8, 16, 24, 32]


class Noisy(Tiny):
    """Draws from every global generator."""

    def step(self, action):
        noise = random.random() + np.random.rand() + torch.rand(1).item()
        observation, _, *rest = super().step(action)
        return observation, noise, *rest


class NoisyContinuous(Noisy, Continuous):
    pass


@pytest.mark.parametrize("algorithm", [PPO, DQN, SAC])
def test_the_weights_are_the_same_without_the_callback(run, said, algorithm):
    env = NoisyContinuous if algorithm is SAC else Noisy

    def train(callback):
        model = make(algorithm, VecNormalize(DummyVecEnv([lambda: Monitor(env(length=9))])))
        return weights(model.learn(32, callback=callback, log_interval=50))

    callback = WandbCallback(0, "model", 10, max_silent_steps=8, eval_env=env(), eval_every=12)
    assert train(callback) == train(None)
    said.one_warning()


@pytest.mark.needs("sb3-contrib")
def test_a_recurrent_policy_from_sb3_contrib(runs, run, said):
    from sb3_contrib import RecurrentPPO

    model = make(RecurrentPPO, policy="MlpLstmPolicy")
    model.learn(16, callback=WandbCallback(eval_env=Tiny(), eval_every=16), log_interval=9)
    assert "counts rollouts" in said.one_warning()
    stored = runs.finish(run)
    assert steps_of(stored, "train/") == [16]
    assert len(stored.videos) == 1


def test_evaluation_videos_need_no_flag(runs):
    run = runs.init(monitor_gym=False)
    callback = WandbCallback(eval_env=Tiny(), eval_every=6)
    make(PPO, n_envs=4).learn(16, callback=callback, log_interval=1)
    uploads = runs.finish(run).videos
    assert [upload.name for upload in uploads] == [f"eval-{n}.mp4" for n in (8, 12, 20, 24, 32)]
    assert [upload.key for upload in uploads[:2]] == ["eval/videos", "eval/videos_2"]
    assert all(upload.row["global_step"] == 32 and "time/fps" in upload.row for upload in uploads)
    assert (uploads[0].caption, uploads[0].shades) == (
        "eval-8.mp4, 4 frames, return 7.5",
        [0, 1, 2, 3],
    )


def test_evaluation_videos_join_the_rows_of_the_metrics_in_order(runs):
    run = runs.init(monitor_gym=False)
    make(PPO).learn(32, callback=WandbCallback(eval_env=Tiny(), eval_every=8))
    stored = runs.finish(run)
    placed = [(upload.name, upload.row["global_step"]) for upload in stored.videos]
    assert placed == [(f"eval-{step}.mp4", step) for step in (8, 16, 24, 32)]
    steps = [row["global_step"] for row in stored.rows]
    assert steps == sorted(steps)


@pytest.mark.parametrize("wrap", ["none", "vec", "normalized"])
def test_evaluation_is_capped_and_uses_the_current_normalization(runs, run, mocker, wrap):
    env = Tiny(length=ENDLESS)
    if wrap != "none":
        env = DummyVecEnv([lambda env=env: env])
    if wrap == "normalized":
        env = VecNormalize(env)
    training = VecNormalize(DummyVecEnv([lambda: Monitor(Tiny())]))
    model = make(PPO, training)
    predict = mocker.spy(model, "predict")
    model.learn(8, callback=WandbCallback(eval_env=env, eval_every=8, eval_max_steps=2))
    seen = [np.ravel(call.args[0])[0] for call in predict.call_args_list]
    assert seen == [training.normalize_obs(np.array([n, 0], np.float32))[0] for n in (0, 1)]
    assert runs.finish(run).videos[0].caption == "eval-8.mp4, 3 frames, cut short, return 5"


def test_an_unfit_evaluation_env_is_refused_at_the_start(run):
    with pytest.raises(ValueError, match='render_mode="rgb_array"'):
        WandbCallback(eval_env=Tiny(render_mode=None))
    with pytest.raises(ValueError, match="one env"):
        WandbCallback(eval_env=DummyVecEnv([Tiny, Tiny]))
    with pytest.raises(ValueError, match="eval_every must be a whole number"):
        WandbCallback(eval_env=Tiny(), eval_every=0)
    env = Tiny()
    with pytest.raises(ValueError, match="is the training env"):
        make(PPO, env).learn(8, callback=WandbCallback(eval_env=env))


def test_an_evaluation_that_fails_costs_only_its_video(runs, run, said, mocker):
    env = Tiny()
    mocker.patch.object(env, "step", side_effect=RuntimeError("no display"))
    model = make(PPO).learn(16, callback=WandbCallback(eval_env=env, eval_every=8))
    assert "no display" in said.one_warning()
    assert (model.num_timesteps, runs.finish(run).videos) == (16, [])
    assert "2 lost" in said.lines[0]


def test_a_model_whose_folder_looks_like_a_pattern_is_uploaded(runs, run):
    make(PPO).learn(16, WandbCallback(model_save_path="runs/[a]", model_save_freq=4))
    assert runs.finish(run).files["model.zip"] == Path("runs/[a]/model.zip").read_bytes()


def test_a_late_clip_leaves_the_global_step_of_the_last_dump(runs, run):
    make(PPO).learn(16, WandbCallback())
    deliver(0, global_step=2)
    stored = runs.finish(run)
    assert (stored.summary["global_step"], stored.names) == (16, ["0.mp4"])
