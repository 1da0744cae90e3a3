from pathlib import Path

from wandb_gym_bridge._core.clip import Clip
from wandb_gym_bridge._transport import publishing
from wandb_gym_bridge._wiring import lifecycle

from .video import mp4


def deliver(number, folder="videos", **known):
    """Hand over the file `<number>.mp4` as a recorder's hook would, without the encoding."""
    path = Path(folder, f"{number}.mp4").absolute()
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(mp4(number))
    publishing.publish(Clip.named(str(path), **known))
    caught_up()
    return path


def caught_up():
    """Delivery has a thread of its own, so wait for it before looking at what it did."""
    for session in lifecycle.runs().live:
        session.catch_up()


def placed(stored):
    """(step, key, number) of each video."""
    return [(v.row["_step"], v.key, int(v.name.removesuffix(".mp4"))) for v in stored.videos]


def traces(folder="."):
    """What the bridge has put on the disk."""
    return sorted(Path(folder).glob(".wandb-gym-bridge*"))
