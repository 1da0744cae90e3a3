"""The runs that `view` shows, kept up to date while they train."""

import threading
from collections.abc import Sequence

from .._record.draw.request import Look, RenderRequest
from .._record.episodes.episode import Episode
from . import data
from .kept_runs import KeptRun, NoRun, Say, find_runs, why_empty


class LiveRuns:
    """For any thread. Without `names`, it waits for the latest run to keep an episode."""

    def __init__(self, names: Sequence[str], say: Say) -> None:
        self._names = names
        self._say = say
        self._lock = threading.Lock()
        self._said: list[str] = []
        self._runs = find_runs(names, self._say_once) if names else []
        self._described: dict[str, data.Run] = {}  # by id
        self._episodes: dict[str, tuple[KeptRun, Episode]] = {}  # by key
        self._advice = ""
        self._changes = 0

    def catalogue(self, known_version: str) -> data.Catalogue | None:
        """None if that version is still the newest."""
        with self._lock:
            self._refresh()
            version = f"{self._changes} {len(self._said)} {self._advice}"
            if version == known_version:
                return None
            runs = [run for run in self._runs if run.series]
            return data.Catalogue(
                version=version,
                runs=data.compared([self._described[run.id] for run in runs]),
                opening=[data.key_of(run, _latest(run)) for run in runs],
                advice=self._advice,
                skipped=self._said.copy(),
            )

    def steps(self, key: str) -> data.Steps | None:
        """Raises `OSError` or `ValueError` if the episode cannot be read."""
        with self._lock:
            run, episode = self._find(key)
            return data.steps(run.steps(episode))

    def render_request(self, key: str, look: Look, is_trusted: bool) -> RenderRequest:
        """Raises as `steps` does."""
        with self._lock:
            run, episode = self._find(key)
            return run.render_request(episode, look, is_trusted)

    def _find(self, key: str) -> tuple[KeptRun, Episode]:
        if key not in self._episodes:
            raise FileNotFoundError("that episode is no longer kept")
        return self._episodes[key]

    def _refresh(self) -> None:
        if not self._names and not any(run.series for run in self._runs):
            try:
                self._runs = find_runs([], self._say_once)
            except NoRun as error:
                self._advice = str(error)
                return
        changed = [run for run in self._runs if run.refresh()]
        if changed:
            self._changes += 1
            self._described.update({run.id: data.described(run) for run in changed})
            self._episodes = {
                data.key_of(run, episode): (run, episode)
                for run in self._runs
                for episode in data.on_page(run)
            }
        self._advice = " ".join(why_empty(run) for run in self._runs if not run.series)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.append(text)
            self._say(text)


def _latest(run: KeptRun) -> Episode:
    """Of its first env, and if it can be, one that counts and has a picture."""
    first = min(run.series.values(), key=lambda each: each.is_evaluation)
    episodes = first.pictured() or first.detailed() or first
    return (episodes.rivals() or episodes).winners()["last"]
