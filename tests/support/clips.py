from pathlib import Path

from wandb_gym_bridge._clip import Clip
from wandb_gym_bridge._runtime import bridge

from .video import mp4


def deliver(number, folder="videos", **known):
    """Hand over the file `<number>.mp4` as a recorder's hook would, without the encoding."""
    path = Path(folder, f"{number}.mp4").absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(mp4(number))
    bridge.outlet().deliver(Clip.read(str(path), **known))
    return path


def placed(stored):
    """(step, key, number) of each video."""
    return [(v.row["_step"], v.key, int(v.name.removesuffix(".mp4"))) for v in stored.videos]
