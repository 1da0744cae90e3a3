"""Vector envs with a recorder in each worker. Nothing here imports the bridge."""

import functools
import signal
import time
from pathlib import Path

import gymnasium as gym

from .envs import Tiny, always, record, recorded
from .video import mp4


def make_env(worker, **options):
    """Its frames are numbered from ten times `worker`."""
    return recorded(f"videos{worker}", Tiny(first=10 * worker, **options))


def record_from(first):
    record(f"videos{first}", Tiny(first=first))


def make_vector(kind, method="fork", env_fns=None, count=2, reset=True):
    env_fns = env_fns or [functools.partial(make_env, worker) for worker in range(count)]
    if kind == "async":
        envs = gym.vector.AsyncVectorEnv(env_fns, context=method)
    else:
        from stable_baselines3.common.vec_env import SubprocVecEnv

        envs = SubprocVecEnv(env_fns, start_method=method)
    if reset:
        envs.reset()
    return envs


def step(envs):
    envs.step([0] * envs.num_envs)


class Stuck(Tiny):
    def step(self, action):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # pygame's, if inherited, would ignore it
        Path("stuck").touch()
        time.sleep(200)


def flood(worker):
    """A recorder that skips the encoding, and numbers each clip's bytes."""

    class Flood(gym.wrappers.RecordVideo):
        def stop_recording(self):
            number = 1000 * worker + int(self._video_name.rpartition("-")[2])
            Path(self.video_folder, f"{self._video_name}.mp4").write_bytes(mp4(number))
            self.recorded_frames, self.recording = [], False

    return Flood(Tiny(), f"videos{worker}", always)
