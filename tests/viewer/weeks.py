"""The folder of a long run, with made-up episodes that have no picture."""

import random

import msgspec

from wandb_gym_bridge._record.episodes.episode import Episode
from wandb_gym_bridge._record.episodes.slice import Slice
from wandb_gym_bridge._record.episodes.terms import Formula, Term
from wandb_gym_bridge._record.storage import slice_file, store

_SECONDS = 600
_STEPS = 5_000_000


def write_week(parent, seed, stretches, workers=1, per_stretch=6):
    folder = parent / f"run-20240101_000000-week{seed}" / "episodes"
    folder.mkdir(parents=True)
    about = store.About(f"week{seed}", f"ppo-seed{seed}", "weeks", {"seed": seed, "lr": 3e-4})
    (folder / store.ABOUT).write_bytes(msgspec.json.encode(about))
    chance = random.Random(seed)
    for stretch in range(stretches):
        for worker in range(workers):
            places = sorted(
                stretch + (n + chance.random()) / per_stretch for n in range(per_stretch)
            )
            episodes = [_episode(place, place / stretches, seed, chance) for place in places]
            slice_file.write(
                folder / f"{stretch}-{worker}.zip", Slice.of(episodes).with_contenders()
            )
    return folder.parent


def _episode(place, progress, seed, chance):
    steps = min(1000, int(30 + (1300 - 200 * seed) * progress**0.6 * chance.uniform(0.6, 1.2)))
    terms = {"forward": 2.5 * progress * steps, "survive": float(steps), "ctrl": -0.01 * steps}
    return Episode(
        "Hopper-v5",
        episode=int(place * 1000),
        steps=steps,
        episode_return=sum(terms.values()),
        sums=terms,
        formula=Formula(tuple(Term(name, name, 1.0) for name in terms)).text,
        ending="whole",
        cause="truncated" if steps == 1000 else "terminated",
        clock=round(_SECONDS * place * 1e9),
        global_step=int(_STEPS * progress),
        no_picture="It was made up.",
    )
