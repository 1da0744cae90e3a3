"""What `watch` costs while it polls a folder of 10,000 videos."""

import time
from pathlib import Path

import wandb
from common import print_table, scratch_folder

import wandb_gym_bridge

FOLDERS, FILES_EACH = 10, 1000
SECONDS = 30


def share_of_a_core():
    start = time.process_time()
    time.sleep(SECONDS)
    return f"{(time.process_time() - start) / SECONDS:.1%}"


if __name__ == "__main__":
    with scratch_folder(), wandb.init():
        for folder in (Path("videos", str(number)) for number in range(FOLDERS)):
            folder.mkdir(parents=True)
            for number in range(FILES_EACH):
                (folder / f"{number}.mp4").touch()  # files from before are listed, never read
        before = share_of_a_core()
        wandb_gym_bridge.watch("videos")
        rows = [["not watching", before], ["watching", share_of_a_core()]]
    print_table(["", "share of one core"], rows)
