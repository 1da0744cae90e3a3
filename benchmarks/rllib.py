"""`VideoCallback` beside a callback that sends raw frames to the driver, as RLlib's example does.

Ray listens on 127.0.0.1 only, with its dashboard and usage statistics off.
"""

import pickle
import statistics
import time
from pathlib import Path

from common import print_table, scratch_folder  # before Ray, which reads its variables

# isort: split
import gymnasium as gym
import numpy as np
import ray
import wandb
from PIL import Image
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from wandb_gym_bridge.rllib import VideoCallback

ITERATIONS = 30


class SmallFrames(gym.Wrapper):
    """Both callbacks get the same 64x96 frames."""

    def __init__(self, config=None):
        super().__init__(gym.make("CartPole-v1", render_mode="rgb_array"))

    def render(self):
        return np.asarray(Image.fromarray(self.env.render()).resize((96, 64), Image.Resampling.BOX))


class RawFrames(RLlibCallback):
    """Each runner sends its best and worst episode as arrays, and the driver encodes them."""

    def on_episode_start(self, *, env_runner, **arguments):
        env_runner.frames = []
        self.on_episode_step(env_runner=env_runner, **arguments)

    def on_episode_step(self, *, env_runner, env, **_):
        env_runner.frames.append(env.envs[0].render())

    def on_episode_end(self, *, env_runner, **_):
        episodes = sorted([*getattr(env_runner, "kept", []), env_runner.frames], key=len)
        env_runner.kept = [episodes[0], episodes[-1]]  # in CartPole the length is the return

    def on_train_result(self, *, algorithm, **_):
        def take(runner):
            return [np.stack(frames) for frames in vars(runner).pop("kept", [])]

        sent = algorithm.env_runner_group.foreach_env_runner(take, local_env_runner=False)
        self.received = len(pickle.dumps(sent))
        episodes = sorted((episode for pair in sent for episode in pair), key=len)
        for key, frames in (("worst", episodes[0]), ("best", episodes[-1])):
            video = wandb.Video(frames.transpose(0, 3, 1, 2), fps=50, format="mp4")
            wandb.log({key: video}, commit=False)


class Counted(VideoCallback):
    def on_train_result(self, **arguments):
        self.received = 0
        super().on_train_result(**arguments)

    def _ask(self, *arguments, **options):
        reports = super()._ask(*arguments, **options)
        self.received += len(pickle.dumps(reports))
        return reports


def compare(runners):
    """The two algorithms take turns, an iteration each, in alternating order."""
    config = PPOConfig().environment(SmallFrames).env_runners(num_env_runners=runners)
    config.training(train_batch_size_per_learner=1000, num_epochs=4).debugging(seed=0)
    algorithms = [config.copy().callbacks(cls).build_algo() for cls in (RawFrames, Counted)]
    sizes, times = ([], []), ([], [])
    for number in range(ITERATIONS + 1):
        for index in (number % 2, 1 - number % 2):
            algorithm = algorithms[index]
            start = time.perf_counter()
            algorithm.train()
            wandb.log({})
            times[index].append(time.perf_counter() - start)
            sizes[index].append(algorithm.callbacks[0].received)
    for algorithm in algorithms:
        algorithm.stop()

    def summarize(pairs, unit, scale):
        raw, ours = (values[1:] for values in pairs)  # the first iteration warms up
        low, ratio, high = statistics.quantiles(b / a for a, b in zip(raw, ours, strict=True))
        medians = [f"{statistics.median(values) / scale:,.1f} {unit}" for values in (raw, ours)]
        return *medians, f"{ratio:.3g}x ({low:.3g} to {high:.3g})"

    return runners, *summarize(sizes, "kB", 1000), *summarize(times, "s", 1)


if __name__ == "__main__":
    environment = {"env_vars": {"PYTHONPATH": str(Path(__file__).parent.absolute())}}
    ray.init(
        num_cpus=8, include_dashboard=False, _node_ip_address="127.0.0.1", runtime_env=environment
    )
    with scratch_folder(), wandb.init(monitor_gym=True):
        rows = [compare(runners) for runners in (1, 2, 4)]
    header = ["raw frames", "VideoCallback", "ratio"]
    print_table(["runners", *(f"{x}: {h}" for x in ("bytes", "time") for h in header)], rows)
