"""What `VideoCallback` costs. Usage: rllib.py replay|bytes RUNNERS...

replay: an iteration's time with `replay=True`, against one with no callback.
bytes: rendering in the runners, against sending raw frames to the driver as RLlib's example does.

Ray listens on 127.0.0.1 only, with its dashboard and usage statistics off.
"""

import functools
import pickle
import statistics
import sys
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
ROUNDS = 7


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


def build(env, runners, *callbacks):
    config = PPOConfig().environment(env).env_runners(num_env_runners=runners)
    config.training(train_batch_size_per_learner=1000, num_epochs=4).debugging(seed=0)
    return [config.copy().callbacks(callback).build_algo() for callback in callbacks]


def turns(rounds):
    """The two algorithms take turns, in alternating order."""
    return [index for number in range(rounds) for index in (number % 2, 1 - number % 2)]


def iterate(algorithm):
    start = time.perf_counter()
    algorithm.train()
    wandb.log({})
    return time.perf_counter() - start


def summarize(pairs, unit, scale=1):
    theirs, ours = (values[1:] for values in pairs)  # the first round warms up
    low, ratio, high = statistics.quantiles(b / a for a, b in zip(theirs, ours, strict=True))
    medians = [f"{statistics.median(values) / scale:,.2f} {unit}" for values in (theirs, ours)]
    return *medians, f"{ratio:.3g}x ({low:.3g} to {high:.3g})"


def compare_bytes(runners):
    sizes = [], []
    with wandb.init(monitor_gym=True):
        algorithms = build(SmallFrames, runners, RawFrames, Counted)
        for index in turns(ITERATIONS + 1):
            iterate(algorithms[index])
            sizes[index].append(algorithms[index].callbacks[0].received)
    for algorithm in algorithms:
        algorithm.stop()
    return runners, *summarize(sizes, "kB", 1000)


def compare_replay(runners):
    """Each turn has a run of its own, so that no rendering spills into the other's turn."""
    replay = functools.partial(VideoCallback, replay=True)
    algorithms = build("CartPole-v1", runners, RLlibCallback, replay)
    times, videos = ([], []), 0
    for index in turns(ROUNDS + 1):
        with wandb.init(monitor_gym=True) as run:
            iterate(algorithms[index])  # so that there is something to render during the next two
            times[index].append(statistics.mean(iterate(algorithms[index]) for _ in range(2)))
            videos += len(list(Path(run.dir).rglob("*.mp4")))
        print(f"{('no callback', 'replay')[index]}: {times[index][-1]:.2f} s", file=sys.stderr)
    for algorithm in algorithms:
        algorithm.stop()
    return runners, *summarize(times, "s"), f"{videos} of {4 * (ROUNDS + 1)}"


if __name__ == "__main__":
    compare, header = {
        "replay": (compare_replay, ["no callback", "replay", "ratio", "rendered meanwhile"]),
        "bytes": (compare_bytes, ["raw frames", "VideoCallback", "ratio"]),
    }[sys.argv[1]]
    environment = {"env_vars": {"PYTHONPATH": str(Path(__file__).parent.absolute())}}
    ray.init(
        num_cpus=8, include_dashboard=False, _node_ip_address="127.0.0.1", runtime_env=environment
    )
    with scratch_folder():
        rows = [compare(int(runners)) for runners in sys.argv[2:]]
    print_table(["runners", *header], rows)
