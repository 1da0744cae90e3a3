"""How soon the viewer shows four runs of a week, and plays an episode that is clicked.

It needs playwright, pygame, mujoco, and Chromium on the PATH.
"""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from common import print_table, scratch_folder
from playwright.sync_api import sync_playwright

sys.path.append(str(Path(__file__).absolute().parents[1]))
from tests.viewer.weeks import write_week

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 3
IS_DRAWN = "() => document.querySelector('#chart .point') !== null"
ZOOM = """async () => {
  const start = performance.now();
  change({ from: 1e6, to: 4e6 });
  await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
  return performance.now() - start;
}"""
BRIDGE = [sys.executable, "-m", "wandb_gym_bridge"]
EPISODE = """
import sys, gymnasium as gym, wandb
name, steps = sys.argv[1], int(sys.argv[2])
options = {"terminate_when_unhealthy": False} if name == "Hopper-v5" else {}
with wandb.init(id=f"{name}-{steps}"):
    env = gym.make(name, max_episode_steps=steps, **options)
    for seed in range(2):
        state, _ = env.reset(seed=seed)
        for _ in range(steps):
            action = env.action_space.sample() if options else int(state @ [0.1, 0.5, 10, 2] > 0)
            state, *_ = env.step(action)
"""


@contextlib.contextmanager
def viewing(*runs):
    """The address of a new `view` that has no video yet."""
    shutil.rmtree("cache", ignore_errors=True)
    environment = {**os.environ, "XDG_CACHE_HOME": os.path.abspath("cache")}
    command = [*BRIDGE, "view", "--no-browser", *runs]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, env=environment, **options) as view:
        try:
            yield view.stdout.readline().strip()
        finally:
            view.terminate()


def seconds_to_open(browser, runs):
    """From the command's start."""
    with browser.new_page() as page:
        start = time.perf_counter()
        with viewing(*runs) as address:
            page.goto(address)
            page.wait_for_function(IS_DRAWN)
            return time.perf_counter() - start


def seconds_to_zoom(browser, runs):
    with browser.new_page() as page, viewing(*runs) as address:
        page.goto(address)
        page.wait_for_function(IS_DRAWN)
        return page.evaluate(ZOOM) / 1000


def seconds_to_play(browser, run, picture):
    """The page has opened with the run's last episode, and its first is clicked."""
    with browser.new_page() as page, viewing(run) as address:
        page.goto(address)
        page.locator("video:visible").wait_for(timeout=0)
        start = time.perf_counter()
        page.locator("#rows tr").first.click()
        page.locator(picture).first.wait_for(timeout=0)
        return time.perf_counter() - start


def row(title, measure, *arguments):
    times = [measure(*arguments) for _ in range(ROUNDS)]
    spread = f"{min(times):.2f} to {max(times):.2f}"
    return title, f"{statistics.median(times):.2f}", spread, f"{os.getloadavg()[0]:.1f}"


def main():
    with scratch_folder(), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        weeks = [str(write_week(Path("wandb"), seed, 900, per_stretch=250)) for seed in range(4)]
        rows = [
            row("From the command to the curves of four weeks", seconds_to_open, browser, weeks),
            row("A zoom of those", seconds_to_zoom, browser, weeks),
        ]
        Path("episode.py").write_text(EPISODE)
        for name, steps in (("CartPole-v1", 500), ("Hopper-v5", 1000)):
            subprocess.run([*BRIDGE, "run", "--record", "episode.py", name, str(steps)], check=True)
            for what, picture in (
                ("a first frame", ".screen img:visible, video:visible"),
                ("the video", "video:visible"),
            ):
                title = f"From a click to {what} of {name}, {steps} steps"
                rows.append(row(title, seconds_to_play, browser, f"{name}-{steps}", picture))
    print_table(["Wait", "Median seconds", "Range", "Load"], rows)


if __name__ == "__main__":
    main()
