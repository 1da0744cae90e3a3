"""Rendering alone, the stock recorder and streaming, in turn, each in a new process."""

import argparse
import collections
import contextlib
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import psutil
from common import in_new_process, peak_megabytes, print_table, scratch_folder

SCENES = {"Pendulum 500x500": None, "Sprites 160x210": (210, 160), "Sprites 1280x720": (720, 1280)}
MODES = ("floor", "stock", "stream")


class Sprites(gym.Wrapper):
    """Pendulum's motion, drawn as blocks over a scrolling background, at little cost."""

    def __init__(self, env, size):
        super().__init__(env)
        self.height, self.width = size
        tile = self.height // 20
        tiles = np.random.default_rng(0).integers(0, 4, (21, 2 * self.width // tile + 1, 3)) * 50
        self.background = tiles.astype(np.uint8).repeat(tile, 0).repeat(tile, 1)[: self.height]
        self.scroll = 0

    def render(self):
        # At a steady speed, the result hangs on how the motion lines up with x264's frame types.
        self.scroll = (self.scroll + 1 + int(abs(self.unwrapped.state[1]))) % self.width
        frame = self.background[:, self.scroll : self.scroll + self.width].copy()
        for radius in (0.1, 0.25, 0.4):
            angle = self.unwrapped.state[0] / radius / 4
            y = int(self.height * (0.5 + radius * np.cos(angle)))
            x = int(self.width * (0.5 + radius * np.sin(angle)))
            frame[y : y + self.height // 12, x : x + self.height // 12] = 255
        return frame


def make(scene):
    env = gym.make("Pendulum-v1", render_mode="rgb_array", max_episode_steps=10**9)
    env.action_space.seed(0)
    return Sprites(env, SCENES[scene]) if SCENES[scene] else env


def measure(scene, mode, frames):
    import moviepy.video.io.ImageSequenceClip  # noqa: F401 - no mode pays for the import

    if mode == "stream":
        import wandb_gym_bridge

        wandb_gym_bridge.configure(stream=True)
    env = make(scene)
    env.reset(seed=0)
    env.render()
    if mode != "floor":
        env = gym.wrappers.RecordVideo(env, mode, lambda _: True)

    def timed(action):
        start = time.perf_counter()
        action()
        if mode == "floor" and action != env.close:
            env.render()
        return time.perf_counter() - start

    before = peak_megabytes("self")
    steps = [timed(lambda: env.reset(seed=0))]
    steps += [timed(lambda: env.step(env.action_space.sample())) for _ in range(frames - 1)]
    ffmpeg = sum(peak_megabytes(child.pid) for child in psutil.Process().children())
    if mode != "floor":
        steps.append(timed(env.stop_recording))
    grown = peak_megabytes("self") - before
    return {"wall": sum(steps), "longest": max(steps) * 1000, "memory": grown, "ffmpeg": ffmpeg}


def quality(scene, mode):
    """The file's kilobytes, and its PSNR against the frames rendered again."""
    (path,) = Path(mode).glob("*.mp4")
    env = make(scene)
    env.reset(seed=0)
    env.render()
    env.reset(seed=0)
    reader = imageio_ffmpeg.read_frames(str(path))
    next(reader)
    errors, originals = [], collections.deque(maxlen=2)
    for number, raw in enumerate(reader):
        originals.append(env.render())
        if number % 7 == 0:  # odd, to sample every frame type
            decoded = np.frombuffer(raw, np.uint8).reshape(originals[0].shape)
            # moviepy's rounding often shows the frame before, which is no fault of its encoding.
            errors.append(min(np.mean((decoded.astype(np.float32) - o) ** 2) for o in originals))
        env.step(env.action_space.sample())
    return path.stat().st_size / 1000, 10 * np.log10(255**2 / np.mean(errors))


def compare(scene, frames, count):
    rounds = [
        {mode: in_new_process(__file__, scene, mode, frames) for mode in MODES}
        for _ in range(count)
    ]

    def ratio(name, other):
        return statistics.median(r["stream"][name] / r[other][name] for r in rounds)

    medians = {
        mode: {name: statistics.median(r[mode][name] for r in rounds) for name in rounds[0][mode]}
        for mode in MODES
    }
    files = {mode: quality(scene, mode) for mode in MODES[1:]}
    rows = [
        [
            *(mode, f"{m['wall']:.2f} s", f"{m['longest']:.0f} ms", f"+{m['memory']:.0f} MB"),
            *(
                ("", "")
                if mode == "floor"
                else map(str.format, ("{:.0f} kB", "{:.1f} dB"), files[mode])
            ),
        ]
        for mode, m in medians.items()
    ]
    rows.append(
        [
            "stream against stock",
            f"{ratio('wall', 'stock'):.2f}x ({ratio('wall', 'floor'):.2f}x floor)",
            f"{ratio('longest', 'stock'):.3f}x",
            "",
            f"{files['stream'][0] / files['stock'][0]:.2f}x",
            f"{files['stream'][1] - files['stock'][1]:+.1f} dB",
        ]
    )
    print_table([scene, "wall", "longest step", "memory", "file", "PSNR"], rows)
    print(f"Streaming's ffmpeg process: {medians['stream']['ffmpeg']:.0f} MB\n")
    return medians


def draw(medians, frames, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 3, figsize=(9, 2), sharey=True, layout="constrained")
    titles = {"wall": "wall time (s)", "longest": "longest step (ms)", "memory": "memory (MB)"}
    for axis, (name, title) in zip(axes, titles.items(), strict=True):
        values = [medians[mode][name] for mode in MODES]
        labels = ["rendering only", "stock recorder", "stream=True"]
        bars = axis.barh(labels, values, color=["#bbb", "#777", "#1f77b4"])
        axis.bar_label(bars, fmt="%.1f" if name == "wall" else "%.0f", padding=3)
        axis.set(title=title, xticks=[], xlim=(0, max(values) * 1.2))
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.suptitle(f"Recording {frames:,} frames of Pendulum (lower is better)")
    figure.savefig(path, dpi=110)


@contextlib.contextmanager
def busy_cores(count):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scene", choices=SCENES, action="append")
    parser.add_argument("--busy", action="store_true", help="keep every core busy meanwhile")
    parser.add_argument("--chart", type=lambda text: Path(text).absolute(), help="a PNG to write")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        scene, mode, frames = options.measure
        return print(json.dumps(measure(scene, mode, int(frames))))
    pendulum = next(iter(SCENES))
    with scratch_folder(), busy_cores(os.cpu_count() * options.busy):
        for scene in options.scene or SCENES:
            medians = compare(scene, options.frames, options.rounds)
            if scene == pendulum and options.chart:
                draw(medians, options.frames, options.chart)
        if not options.scene:
            long = in_new_process(__file__, pendulum, "stream", options.frames * 10)
            print(f"Streaming {options.frames * 10} frames of Pendulum: +{long['memory']:.0f} MB")


if __name__ == "__main__":
    main()
