"""What the bridge costs. Each pair runs side by side in one process, in alternating order."""

import contextlib
import io
import statistics
import time

import gymnasium as gym
import wandb
from common import print_table, scratch_folder
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecVideoRecorder
from torch import set_num_threads
from wandb.integration.sb3 import WandbCallback as StockCallback

import wandb_gym_bridge
from wandb_gym_bridge._bridge import bridge
from wandb_gym_bridge._clip import Clip
from wandb_gym_bridge.sb3 import WandbCallback


def seconds(work):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        work()
        return time.perf_counter() - start


def side_by_side(measure, rounds):
    """The quartiles of the ratio with to without."""
    measure(True)
    ratios = []
    for number in range(rounds):
        times = {bridged: measure(bridged) for bridged in (bool(number % 2), not number % 2)}
        ratios.append(times[True] / times[False])
    return quartiles(ratios)


def quartiles(ratios):
    low, median, high = statistics.quantiles(ratios, n=4)
    return f"{median:.3f}x", f"{low:.3f} to {high:.3f}", len(ratios)


def switch(bridged):
    (wandb_gym_bridge.install if bridged else wandb_gym_bridge.uninstall)()


def idle_recorder(bridged):
    switch(bridged)
    env = gym.make("CartPole-v1", render_mode="rgb_array")
    env = gym.wrappers.RecordVideo(env, "idle", lambda _: False)

    def work():
        env.reset(seed=0)
        for step in range(2000):
            if env.step(step % 2)[2]:
                env.reset()

    return seconds(work)


def ppo_with_videos(bridged):
    switch(bridged)
    with wandb.init(monitor_gym=bridged):
        env = make_vec_env("CartPole-v1", seed=0)
        env = VecVideoRecorder(env, "ppo", lambda step: step % 1024 == 0, video_length=50)
        model = PPO("MlpPolicy", env, n_steps=1024, seed=0)
        return seconds(lambda: (model.learn(2048), env.close()))


def ppo_with_callback(ours):
    switch(True)
    with wandb.init(sync_tensorboard=True):
        model = PPO("MlpPolicy", "CartPole-v1", n_steps=1024, seed=0, tensorboard_log="runs")
        callback = (WandbCallback if ours else StockCallback)()
        return seconds(lambda: model.learn(2048, callback=callback))


def thousandth_against_tenth():
    """The median of clips 991 to 1,010 against that of clips 2 to 21, each with a row."""
    switch(True)
    clip = Clip.read("ppo/rl-video-step-0-to-step-50.mp4")
    with wandb.init(monitor_gym=True) as run:

        def deliver(number):
            bridge.outlet().deliver(Clip(clip.data + str(number).encode(), clip.path))
            run.log({"number": number})

        times = []
        for number in range(1010):
            times.append(seconds(lambda: deliver(number)))  # noqa: B023 - called at once
            time.sleep(0.005)  # lets wandb's service keep up, as a training step would
    return statistics.median(times[-20:]) / statistics.median(times[1:21])


if __name__ == "__main__":
    set_num_threads(1)
    with scratch_folder():
        rows = [
            ["CartPole steps through an idle recorder", *side_by_side(idle_recorder, 400)],
            ["PPO with videos", *side_by_side(ppo_with_videos, 30)],
            ["PPO, our callback against wandb's", *side_by_side(ppo_with_callback, 30)],
            [
                "The 1,000th clip against the 10th",
                *quartiles([thousandth_against_tenth() for _ in range(7)]),
            ],
        ]
        wandb.teardown()
    print_table(["", "median", "middle half", "rounds"], rows)
