"""What a run under `record` has kept."""

import re
from pathlib import Path

from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.storage.store import KeptJob


def return_of(upload):
    return float(re.search(r", return ([-\d.]+)", upload.caption)[1])


def step_of(upload):
    return int(re.search(r"training step (\d+)", upload.caption)[1])


class Kept:
    """Of the one run under that folder."""

    def __init__(self, home="."):
        (self.folder,) = {path.resolve() for path in Path(home).glob("**/episodes")}
        self._job = KeptJob(self.folder, self._refuse)
        self._job.refresh()

    def tally(self, is_evaluation=False):
        return sum((Tally.of(each.table) for each in self._whole(is_evaluation)), Tally())

    def episodes(self, is_evaluation=False):
        """The whole ones."""
        episodes = [episode for each in self._whole(is_evaluation) for episode in each.episodes()]
        return sorted(episodes, key=lambda each: each.clock)

    def assert_has(self, returns, is_evaluation=False):
        """All are counted, once, and the best and the worst have their pictures."""
        tally = self.tally(is_evaluation)
        assert (tally.count, tally.totals["return"]) == (len(returns), sum(returns))
        pictured = [each.score for each in self.episodes(is_evaluation) if each.has_picture]
        assert (min(pictured), max(pictured)) == (min(returns), max(returns))

    def _whole(self, is_evaluation):
        slices = [each for each in self._job.series.values() if each.is_evaluation == is_evaluation]
        return [each.at(each.table.ending == "whole") for each in slices]

    def _refuse(self, path, why):
        raise AssertionError(f"{path}: {why}")
