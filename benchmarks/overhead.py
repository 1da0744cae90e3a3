"""What the bridge costs. Each pair runs side by side in one process, in alternating order."""

import contextlib
import functools
import os
import statistics
import time
from pathlib import Path

import gymnasium as gym
import wandb
from common import print_table, ratios, scratch_folder, seconds
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecVideoRecorder
from torch import set_num_threads
from wandb.integration.sb3 import WandbCallback as StockCallback

import wandb_gym_bridge
from wandb_gym_bridge._core.clip import Clip, Origin
from wandb_gym_bridge._transport.publishing import publish
from wandb_gym_bridge.sb3 import WandbCallback

ROLLOUT = 256


def switch(bridged):
    (wandb_gym_bridge.monitor if bridged else wandb_gym_bridge.uninstall)()


def idle_recorder():
    env = gym.make("CartPole-v1", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, "idle", lambda _: False)

    def play():
        env.reset(seed=0)
        for step in range(2000):
            if env.step(step % 2)[2]:
                env.reset()

    def measure(bridged):
        switch(bridged)
        return seconds(play)

    return ratios(measure, 100)


def log_calls(is_monitored):
    """In this process's CPU time, on all of its threads. Each run takes part in 20 rounds."""

    def several_rounds():
        runs = {}
        for bridged in (False, True):
            (wandb_gym_bridge.install if bridged else wandb_gym_bridge.uninstall)()
            runs[bridged] = wandb.init(monitor_gym=bridged and is_monitored, reinit="create_new")

        def measure(bridged):
            # Bare, the call goes past our patch, as it would if there were none.
            wandb.Run._log = ours if bridged else ours.__wrapped__
            start = time.process_time()
            for number in range(100):
                runs[bridged].log({"loss": 0.5, "return": 1.5, "global_step": number})
            runs[bridged].summary["loss"]  # waits until wandb's own threads have sent them
            return time.process_time() - start

        ours = wandb.Run._log
        found = ratios(measure, 20)
        wandb.Run._log = ours
        for run in runs.values():
            run.finish()
        return found

    return [ratio for _ in range(5) for ratio in several_rounds()]


def idle_workers():
    def make():
        env = gym.make("CartPole-v1", render_mode="rgb_array")
        return gym.wrappers.RecordVideo(env, "idle", lambda _: False)

    def play(envs):
        envs.reset(seed=0)
        for step in range(200):
            envs.step([step % 2] * 2)

    def several_rounds():
        """With new workers each time, as some are slower than others for as long as they live."""
        envs = {}
        for bridged in (False, True):
            switch(bridged)
            envs[bridged] = gym.vector.AsyncVectorEnv([make] * 2)
        with wandb.init():
            found = ratios(lambda bridged: seconds(lambda: play(envs[bridged])), 20)
        for each in envs.values():
            each.close()
        return found

    return [ratio for _ in range(10) for ratio in several_rounds()]


def one_rollout(model, callback=None):
    return seconds(lambda: model.learn(ROLLOUT, callback, reset_num_timesteps=False))


def ppo_with_videos():
    """A clip of 20 frames in every rollout, which is far more often than is usual."""
    models = {}
    for bridged in (False, True):
        env = make_vec_env("CartPole-v1", seed=0)
        env = VecVideoRecorder(env, "ppo", lambda step: step % ROLLOUT == 1, video_length=20)
        models[bridged] = PPO("MlpPolicy", env, n_steps=ROLLOUT, seed=0)

    def measure(bridged):
        switch(bridged)
        return one_rollout(models[bridged])

    with wandb.init():
        return ratios(measure, 20)


def ppo_with_callback():
    wandb_gym_bridge.install()
    with wandb.init(sync_tensorboard=True):
        pairs = {}
        for ours, callback in ((False, StockCallback()), (True, WandbCallback())):
            model = PPO("MlpPolicy", "CartPole-v1", n_steps=ROLLOUT, seed=0)
            model.set_logger(configure(f"runs/{ours}", ["tensorboard"]))
            pairs[ours] = model, callback
        found = ratios(lambda ours: one_rollout(*pairs[ours]), 50)
    wandb.tensorboard.unpatch()
    return found


def thousandth_against_tenth():
    """Two live runs take turns: one that has had 1,000 clips, and one that has had 5 to 15."""
    data = Path("ppo/rl-video-step-1-to-step-21.mp4").read_bytes()

    def deliver(run, origin):
        time.sleep(0.005)  # lets wandb's service keep up, as a training step would
        Path("clip.mp4").write_bytes(data + b"\0\0\0\x10free" + os.urandom(8))
        return seconds(lambda: (publish(Clip("clip.mp4"), origin), run.log({"a": 1})))

    @contextlib.contextmanager
    def run_with(clips):
        with wandb.init(monitor_gym=True, reinit="create_new") as run:
            deliver_one = functools.partial(deliver, run, Origin.here())
            for _ in range(clips):
                deliver_one()
            yield deliver_one

    found = []
    with run_with(1000) as old:
        for _ in range(20):
            with run_with(4) as young:
                found += ratios(lambda is_old, young=young: (old if is_old else young)(), 10)
    return found


def row(name, found):
    low, median, high = statistics.quantiles(found, n=4)
    return name, f"{median:.3f}x", f"{low:.3f} to {high:.3f}", len(found)


if __name__ == "__main__":
    set_num_threads(1)
    wandb_gym_bridge.configure(quiet=True)
    with scratch_folder():
        rows = [
            row("CartPole steps through an idle recorder", idle_recorder()),
            row("`log`, monitored", log_calls(is_monitored=True)),
            row("`log`, not monitored", log_calls(is_monitored=False)),
            row("An idle AsyncVectorEnv", idle_workers()),
            row("PPO with videos", ppo_with_videos()),
            row("PPO, our callback against wandb's", ppo_with_callback()),
            row("The 1,000th clip against the 10th", thousandth_against_tenth()),
        ]
        wandb.teardown()
    print_table(["", "median", "middle half", "rounds"], rows)
