"""Tells a planner's steps from those of the real episodes."""

from collections.abc import Iterable

from ..episodes.episode import Episode

ON_UNWRAPPED = (
    "Steps of {} that go around its wrappers are taken to be a planner's, and count in no "
    "episode. If they are real, step the env through its wrappers."
)


class Tries:
    """Finds that an env is a planner's own: a longer episode of another stands still for it."""

    def __init__(self) -> None:
        self.is_planners = False
        self._paused: Episode | None = None  # throughout the last episode that a reset ended
        self._steps_to_pass = 0  # for that one to have gone on, and to be the longer

    def note_cut(self, episode: Episode, began: int, under_way: Iterable[Episode]) -> None:
        """`began` is the clock at its first step. `under_way` are those of the process's envs."""
        if self._paused and self._paused.steps > self._steps_to_pass:
            self.is_planners = True
        if not self.is_planners:
            alike = (each for each in under_way if each.name == episode.name)
            # An episode's phase is known from its first step.
            alike = (e for e in alike if not e.steps or e.is_evaluation == episode.is_evaluation)
            self._paused = next((each for each in alike if each.clock < began), None)
            self._steps_to_pass = max(episode.steps, self._paused.steps if self._paused else 0)
