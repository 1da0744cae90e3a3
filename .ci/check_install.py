"""Runs the README's examples on the installed package, from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from importlib import resources
from pathlib import Path

ROOT = Path(__file__).absolute().parents[1]
NO_RECORDER = """
import gymnasium as gym, wandb
wandb.init()
env = gym.make("CartPole-v1")
for seed in range(5):
    env.reset(seed=seed)
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
"""


def videos_from(script, *command):
    """The folder, which is the key, of each video that reached the run."""
    Path("train.py").write_text(script)
    shutil.rmtree("wandb", ignore_errors=True)
    subprocess.run([*command, "train.py"], check=True)
    (media,) = Path("wandb").glob("offline-run-*/files/media/videos")
    return sorted(str(path.relative_to(media)).split("_")[0] for path in media.rglob("*.mp4"))


package = resources.files("wandb_gym_bridge")
assert Path(str(package)).is_relative_to(sys.prefix), f"{package} is not the installed copy"
assert (package / "py.typed").is_file()

readme = (ROOT / "README.md").read_text()
(fix,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
(notebook,) = re.findall(r"^    import wandb_gym_bridge\n.*\n", readme, re.MULTILINE)
unedited = re.sub(r".*wandb_gym_bridge.*", "", (ROOT / "examples/cartpole.py").read_text())
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    assert videos_from(fix, sys.executable) == ["videos"]
    assert videos_from(unedited, "wandb-gym-bridge", "run", "--stream") == ["videos"] * 3
    for found in (
        videos_from(NO_RECORDER, "wandb-gym-bridge", "run", "--record"),
        videos_from(textwrap.dedent(notebook) + NO_RECORDER, sys.executable),
    ):
        assert found[0] == "videos" and len(found) > 1, found
    subprocess.run(["wandb-gym-bridge", "render", "--best"], check=True)
    assert list(Path("episodes").glob("CartPole-v1_step_*.mp4"))
    loaded = re.findall(r'(?:src|href)="(wandb[^"]*)"', Path("episodes/index.html").read_text())
    assert loaded and all(Path("episodes", name).is_file() for name in loaded), loaded
