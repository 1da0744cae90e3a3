"""What a run kept and chose, to set beside a script's own log."""

from pathlib import Path

from wandb_gym_bridge._record.episodes.slice import Slice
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
        slices = [each for each in self.job.series.values() if each.is_evaluation == is_evaluation]
        self.rows = Slice.joined(slices) if slices else None
        self.tally = Tally.of(self.rows.table) if slices else Tally()
        self.episodes = self.rows.episodes() if slices else []
        self.winners = self.rows.rivals().winners() if slices else {}

    @property
    def scores(self):
        return {role: episode.score for role, episode in self.winners.items()}
