"""How much the peak memory grows with a 250 MB clip, and with many clips that wait for a window."""

import json
import multiprocessing
import struct
import sys
from pathlib import Path

import numpy as np
import wandb
from common import in_new_process, peak_megabytes, print_table, scratch_folder

import wandb_gym_bridge
from wandb_gym_bridge._media.writer import VideoWriter


def write_clip(name, megabytes):
    """A real mp4, brought to its size by a padding box."""
    with VideoWriter(".", name, 30, None) as video:
        video.add(np.zeros((16, 16), np.uint8))
        Path(video.finish()).rename(name)
    with open(name, "ab") as file:
        file.write(struct.pack(">I4s", 8 + megabytes * 10**6, b"free"))
        for _ in range(megabytes):
            file.write(np.random.bytes(10**6))


def send_large():
    wandb_gym_bridge.log_video("small.mp4")  # so that imports are not counted
    before = peak_megabytes("self")
    wandb_gym_bridge.log_video("large.mp4")
    return peak_megabytes("self") - before


def send_large_from_a_worker():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(send_large)


def send_to_windows(keys):
    wandb_gym_bridge.configure(best_worst_of=10)
    for score in range(3):
        for key in range(keys):
            wandb_gym_bridge.log_video("small.mp4", key=f"key{key}", episode_return=score)


CASES = {  # what to do, and how many files must arrive
    "One 250 MB clip": (send_large, 2),
    "One 250 MB clip, from a worker": (send_large_from_a_worker, 2),
    "best_worst_of, 10 keys": (lambda: send_to_windows(10), 20),
    "best_worst_of, 200 keys": (lambda: send_to_windows(200), 400),
}


def measure(case):
    work, files = CASES[case]
    with wandb.init(monitor_gym=True) as run:
        folder, before = Path(run.dir), peak_megabytes("self")
        in_sender = work()
    assert len(list(folder.rglob("*.mp4"))) == files
    return [peak_megabytes("self") - before, in_sender]


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        sys.exit(print(json.dumps(measure(sys.argv[2]))))
    with scratch_folder():
        write_clip("small.mp4", 2)
        write_clip("large.mp4", 250)
        rows = [
            [
                case,
                *("" if mb is None else f"+{mb:.0f} MB" for mb in in_new_process(__file__, case)),
            ]
            for case in CASES
        ]
    print_table(["", "the run's process", "the sender"], rows)
