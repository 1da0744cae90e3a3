"""Decides which clips go up: none twice, then best and worst, then `min_interval`."""

import math
from collections import Counter
from typing import NamedTuple

from .._core import settings
from .._core.budgets import Budgets
from .._core.clip import Clip
from .._core.ranking import Extremes, Merit
from .._transport import status
from .._transport.outbox import Entry
from .labels import is_key_per_clip, key_for, ranked

_STUB = "cut off at its first frame"


class Keyed(NamedTuple):
    key: str
    entry: Entry


class Selection:
    """Removes each clip that it drops, and counts it in `skipped` under its reason."""

    def __init__(self, skipped: Counter[str], not_before: int, budgets: Budgets) -> None:
        self.seen: set[str] = set()
        self._logged_by_script: set[str] = set()  # digests, as the next two
        self._from_folders: set[str] = set()
        self._from_recorders: set[str] = set()
        self._skipped = skipped
        self._not_before = not_before
        self._windows: dict[str, Extremes[Entry]] = {}
        self._budgets = budgets
        self._has_chosen = False
        self._too_soon: dict[str, Entry] = {}  # kept, as it may turn out to be the key's last
        self._stub: Keyed | None = None  # kept, as it may turn out to be the run's only clip

    def offer(self, entry: Entry) -> list[Keyed]:
        """The clips to upload now."""
        clip = entry.clip
        chosen = settings.current()
        key = entry.key or key_for(clip, chosen.key)
        if self._is_repeat(entry):
            entry.remove()
        elif entry.key:  # an earlier job chose it
            return [Keyed(key, entry)]
        elif entry.digest in self._logged_by_script:
            self._skip(entry, "logged by the script")
        elif clip.began is not None and clip.began < self._not_before:
            self._skip(entry, "begun in an earlier run")
        elif clip.stub and clip.frames == 1:
            if self._stub:
                self._skip(self._stub.entry, _STUB)
            self._stub = Keyed(key, entry)
        elif chosen.best_worst_of and _is_rival(clip):
            return self._space_out(self._rank(key, entry, chosen.best_worst_of))
        else:
            return self._space_out([Keyed(key, entry)])
        return []

    def note_logged(self, digests: set[str]) -> None:
        """Of the videos in one of the script's own rows."""
        self._logged_by_script |= digests
        status.note(status.Fact.SCRIPT_LOGS_VIDEOS)
        if digests & self._from_folders or digests & self._from_recorders:
            settings.hint(
                "Your script, or its logger, logs a video that wandb_gym_bridge also delivers, so "
                "it shows twice. Remove that call, or monitor_gym=True and any watch(folder)."
            )

    def close(self, run_has_videos: bool) -> list[Keyed]:
        """The clips that were held back for the run's end."""
        winners = [each for key in list(self._windows) for each in self._close_window(key)]
        due = self._space_out(winners)
        due += [Keyed(key, entry) for key, entry in self._too_soon.items()]
        self._too_soon = {}
        stub = self._stub
        self._stub = None
        if stub and not (due or self._has_chosen or run_has_videos):
            return [stub]
        if stub:
            self._skip(stub.entry, _STUB)
        return due

    def _is_repeat(self, entry: Entry) -> bool:
        """A hooked recorder's file may also lie in a watched folder. Either can come first."""
        if entry.clip.id in self.seen:
            return True
        self.seen.add(entry.clip.id)
        if entry.clip.source == "folder":
            self._from_folders.add(entry.digest)
            return entry.digest in self._from_recorders
        first = entry.digest not in self._from_recorders  # a recorder may repeat itself exactly
        self._from_recorders.add(entry.digest)
        return first and entry.digest in self._from_folders

    def _rank(self, key: str, entry: Entry, size: int) -> list[Keyed]:
        if is_key_per_clip():
            settings.hint(
                "best_worst_of ranks the clips of one key, but {name} or {episode} gives each "
                "clip its own, so all are kept. Take that field out of the key setting."
            )
        window = self._windows.setdefault(key, Extremes())
        contenders = [*window.winners().values(), entry]
        success = bool(entry.clip.success)
        window.add(Merit(success, success, entry.clip.episode_return or 0), entry)
        for loser in set(contenders) - set(window.winners().values()):
            self._skip(loser, "best_worst_of")
        return self._close_window(key) if window.seen >= size else []

    def _close_window(self, key: str) -> list[Keyed]:
        winners = self._windows.pop(key).winners()
        return [Keyed(ranked(key, rank), entry) for rank, entry in winners.items()]

    def _space_out(self, clips: list[Keyed]) -> list[Keyed]:
        due = []
        for key, entry in clips:
            self._skip(self._too_soon.pop(key, None), "min_interval")
            if self._budgets.is_too_soon(key):
                self._too_soon[key] = entry
            else:
                self._budgets.spend(key)
                self._has_chosen = True
                due.append(Keyed(key, entry))
        return due

    def _skip(self, entry: Entry | None, reason: str) -> None:
        if entry:
            entry.remove()
            self._skipped[reason] += 1


def _is_rival(clip: Clip) -> bool:
    """For `best_worst_of`, which leaves alone what was chosen among other episodes already."""
    if clip.is_chosen or clip.rank or clip.episode_return is None:
        return False
    return not math.isnan(clip.episode_return)
