"""What a run kept and chose, to set beside a script's own log."""

from pathlib import Path

from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.episodes.slice import limit_of
from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.storage.store import KeptJob


def folder_of(run):
    return Path(run.dir).parent / "episodes"


class Kept:
    """One phase of a job's kept episodes."""

    def __init__(self, folder, is_evaluation=False):
        skipped = []
        self.job = KeptJob(folder, lambda *why: skipped.append(why))
        self.job.refresh()
        assert not skipped
        self.slices = [each for each in self.job.slices if each.is_evaluation == is_evaluation]
        self.limit = limit_of(self.slices)
        self.tally = sum((each.tally(self.limit) for each in self.slices), Tally())
        self.episodes = labels.oldest_first(e for each in self.slices for e in each.episodes)
        self.winners = labels.winners(self.episodes, self.limit)

    @property
    def scores(self):
        return {role: episode.score for role, episode in self.winners.items()}
