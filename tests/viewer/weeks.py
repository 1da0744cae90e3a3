"""The folder of a long run, with made-up episodes that have no picture."""

import functools
import random

import msgspec

from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.tally import InfoSums
from wandb_gym_bridge._record.storage import slice_file, store

_SECONDS = 600
_STEPS = 5_000_000
_EPISODES = 6  # in a stretch


def write_week(parent, seed, stretches, workers=1):
    folder = parent / f"run-20240101_000000-week{seed}" / "episodes"
    folder.mkdir(parents=True)
    about = store.About(f"week{seed}", f"ppo-seed{seed}", "weeks", {"seed": seed, "lr": 3e-4})
    (folder / store.ABOUT).write_bytes(msgspec.json.encode(about))
    chance = random.Random(seed)
    for stretch in range(stretches):
        for worker in range(workers):
            places = sorted(stretch + (n + chance.random()) / _EPISODES for n in range(_EPISODES))
            slices = [_slice(place, place / stretches, seed, chance) for place in places]
            merged = functools.reduce(Slice.merged, slices)
            slice_file.write(folder / f"{stretch}-{worker}.zip", merged)
    return folder.parent


def _slice(place, progress, seed, chance):
    steps = min(1000, int(30 + (1300 - 200 * seed) * progress**0.6 * chance.uniform(0.6, 1.2)))
    terms = {"forward": 2.5 * progress * steps, "survive": float(steps), "ctrl": -0.01 * steps}
    episode = Episode(
        "Hopper-v5",
        episode=int(place * _EPISODES),
        steps=steps,
        episode_return=sum(terms.values()),
        terms=terms,
        ending="whole",
        cause="truncated" if steps == 1000 else "terminated",
        time=_SECONDS * place,
        global_step=int(_STEPS * progress),
        no_picture="It was made up.",
    )
    return Slice.of(episode, InfoSums(terms, {name: name for name in terms}))
