"""Runs the given example without its import of the bridge, through the installed command."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

package = resources.files("wandb_gym_bridge")
assert Path(str(package)).is_relative_to(sys.prefix), f"{package} is not the installed copy"
assert (package / "py.typed").is_file()

lines = Path(sys.argv[1]).read_text().splitlines(keepends=True)
Path("train.py").write_text("".join(line for line in lines if "wandb_gym_bridge" not in line))
subprocess.run(["wandb-gym-bridge", "run", "--stream", "train.py"], check=True)
assert len(list(Path("wandb").glob("offline-run-*/files/media/videos/*.mp4"))) == 3
