"""What the bridge costs under Ray. Usage: rllib.py time|load|bytes WORKERS...

time: an iteration's time under `record` and with `replay=True`, against one with neither.
load: the bytes and the CPU that `record` takes for each worker, in each process.
bytes: rendering in the runners, against sending raw frames to the driver as RLlib's example does.

Ray listens on 127.0.0.1 only, with its dashboard and usage statistics off.
"""

import functools
import os
import pickle
import statistics
import sys
import threading
import time
from pathlib import Path
from unittest import mock

from common import print_table, scratch_folder  # before Ray, which reads its variables

# isort: split
import gymnasium as gym
import numpy as np
import ray
import wandb
from PIL import Image
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

import wandb_gym_bridge.ray
from wandb_gym_bridge._transport.notices import notices
from wandb_gym_bridge._transport.ray.calls import Calls
from wandb_gym_bridge.rllib import VideoCallback

ITERATIONS = 30
ROUNDS = 5
LOAD_SECONDS = 21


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
    return [(runners, *summarize(sizes, "kB", 1000))]


def compare_time(runners):
    """Each turn has a run of its own, so that no rendering spills into another's turn."""
    callbacks = {
        "neither": RLlibCallback,
        "record": RLlibCallback,
        "replay=True": functools.partial(VideoCallback, replay=True),
    }
    algorithms = dict(
        zip(callbacks, build("CartPole-v1", runners, *callbacks.values()), strict=True)
    )
    times = {name: [] for name in callbacks}
    training = {name: [] for name in callbacks}
    rendering = {name: [] for name in callbacks}
    for number in range(ROUNDS + 1):
        for name in reversed(callbacks) if number % 2 else callbacks:
            wandb_gym_bridge.configure(record=name != "neither")
            with wandb.init(monitor_gym=True):
                iterate(algorithms[name])  # so that there is something to render in the next
                before = cpu_of_children()
                trained = cpu_of_training(algorithms[name])
                times[name].append(statistics.mean(iterate(algorithms[name]) for _ in range(2)))
                training[name].append(cpu_of_training(algorithms[name]) - trained)
                rendering[name].append((cpu_of_children() - before) / 2)
            print(f"{name}: {times[name][-1]:.2f} s", file=sys.stderr)
    for algorithm in algorithms.values():
        algorithm.stop()
    return [
        (
            runners,
            name,
            *summarize((times["neither"], times[name]), "s"),
            summarize((training["neither"], training[name]), "s")[-1],
            f"{statistics.mean(rendering[name][1:]):.2f} s",
            f"{os.getloadavg()[0]:.1f}",
        )
        for name in list(callbacks)[1:]
    ]


def cpu_of_training(algorithm):
    """Of the driver and the runners, our threads included."""
    group = algorithm.env_runner_group
    runners = group.foreach_env_runner(lambda _: time.process_time(), local_env_runner=False)
    return time.process_time() + sum(runners)


def cpu_of_children():
    """Of those that have ended, which are the render processes."""
    times = os.times()
    return times.children_user + times.children_system


@ray.remote(num_cpus=0)
class Player:
    """It steps CartPole about 500 times a second, as a runner with a small policy does."""

    def __init__(self):
        self.env = gym.make("CartPole-v1")
        self.sent = 0
        submit = Calls._submit

        def counting(calls, *arguments):
            self.sent += len(pickle.dumps(arguments))
            return submit(calls, *arguments)

        Calls._submit = counting

    def play(self, seconds):
        """Returns the bytes that it sent, and the CPU that our threads took."""
        self.sent = 0
        before = cpu_of_our_threads()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.env.reset()
            while not any(self.env.step(self.env.action_space.sample())[2:4]):
                pass
            time.sleep(0.04)
        return self.sent, cpu_of_our_threads() - before


def cpu_of_our_threads():
    """Linux only."""
    ours = [each for each in threading.enumerate() if each.name.startswith("wandb-gym-bridge")]
    return sum(time.clock_gettime(time.pthread_getcpuclockid(each.ident)) for each in ours)


def measure_load(workers):
    wandb_gym_bridge.configure(record=True, record_every=3600)
    relay = notices().relay
    received = []
    ask = relay.ask

    def counting(*arguments):
        answer = ask(*arguments)
        received.append(len(pickle.dumps(answer)))
        return answer

    with wandb.init(), mock.patch.object(relay, "ask", counting):
        players = [Player.remote() for _ in range(workers)]
        ray.get([each.play.remote(0.01) for each in players])
        ray.get([each.play.remote(8) for each in players])  # past the first video
        received.clear()
        relay_before = ask(time.process_time)
        driver_before = cpu_of_our_threads()
        results = ray.get([each.play.remote(LOAD_SECONDS) for each in players])
        sent, worker_cpu = np.mean(results, axis=0)
        relay_cpu = ask(time.process_time) - relay_before
        driver_cpu = cpu_of_our_threads() - driver_before
        sizes = [f"{each / LOAD_SECONDS / 1000:.1f} kB/s" for each in (sent, sum(received))]
    shares = [f"{each / LOAD_SECONDS:.2%}" for each in (worker_cpu, relay_cpu, driver_cpu)]
    return [(workers, *sizes, *shares)]


if __name__ == "__main__":
    compare, header = {
        "time": (
            compare_time,
            ["with", "without", "time", "ratio", "their CPU", "CPU to render", "load"],
        ),
        "load": (
            measure_load,
            ["each sends", "the driver gets", "CPU in each", "in the relay", "in the driver"],
        ),
        "bytes": (compare_bytes, ["raw frames", "VideoCallback", "ratio"]),
    }[sys.argv[1]]
    search_path = [str(Path(__file__).parent.absolute()), os.environ.get("PYTHONPATH")]
    # Without our setup hook, a runner is followed only if its own algorithm is.
    init = wandb_gym_bridge.ray.init if compare is measure_load else ray.init
    init(
        address="local",
        num_cpus=8,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        runtime_env={"env_vars": {"PYTHONPATH": os.pathsep.join(filter(None, search_path))}},
    )
    with scratch_folder():
        rows = [row for workers in sys.argv[2:] for row in compare(int(workers))]
    print_table(["workers", *header], rows)
