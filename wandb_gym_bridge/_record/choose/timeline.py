"""`videos/progress`: a few of the timeline's videos, side by side."""

from __future__ import annotations

import pickle

from .render_process import RenderJob

_LEAST, _MOST, _KEPT = 3, 4, 12


class Timeline:
    """Holds a few videos of one env, spread over the run."""

    def __init__(self) -> None:
        self._jobs: list[RenderJob] = []

    def add(self, job: RenderJob) -> None:
        self._jobs = _spread([*(each for each in self._jobs if not each.is_lost), job], _KEPT)

    def side_by_side(self, name: str) -> RenderJob | None:
        shown = _spread([job for job in self._jobs if job.video], _MOST)
        if len(shown) < _LEAST:
            return None
        returns = [job.result["clip"]["episode_return"] for job in shown]
        parts = [
            f"{job.step_label} (return {r:.6g})" for job, r in zip(shown, returns, strict=True)
        ]
        videos = [(job.video, job.result["seconds"], job.result["height"]) for job in shown]
        known = {"note": "side by side: " + ", ".join(parts), "global_step": shown[-1].global_step}
        return RenderJob(name, pickle.dumps(videos), known=known)


def _spread(jobs: list[RenderJob], most: int) -> list[RenderJob]:
    """The first, the last, and between them those that leave the most even gaps."""
    while len(jobs) > most:
        steps = [job.env_step or 0 for job in jobs]
        del jobs[min(range(1, len(jobs) - 1), key=lambda i: steps[i + 1] - steps[i - 1])]
    return jobs
