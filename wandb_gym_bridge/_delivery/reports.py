"""What a run's workers report, and the wait for their last clips."""

import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .._core.guard import warn
from .._transport import starting
from .._transport.notices import notices
from .._transport.status import LOST, Fact, WorkerReport

ANSWER_SECONDS = 5.0  # for a worker to show that it is alive
FINISH_SECONDS = 120.0  # for all workers to encode their last clips


class _OpenRecording(NamedTuple):
    clip_id: str
    report: WorkerReport  # of its worker


class Workers:
    def __init__(self, seen: set[str]) -> None:
        self.reports: dict[str, WorkerReport] = {}  # each worker's latest
        self._seen = seen  # the ids of the clips that have come, or never will
        self._given_up = 0

    def hear(self, report: WorkerReport) -> None:
        if report["number"] >= self.reports.get(report["sender"], report)["number"]:
            self.reports[report["sender"]] = report
        for topic, message in report["warnings"].items():
            warn(message, topic=topic)

    def missed(self) -> Counter[str]:
        counts = [Counter(report["counts"]) for report in self.reports.copy().values()]
        return sum(counts, Counter({LOST: self._given_up}))

    def facts(self) -> dict[Fact, str]:
        reports = self.reports.values()
        return {Fact(name): detail for each in reports for name, detail in each["facts"].items()}

    def collect(
        self, catch_up: Callable[[], object], is_due: Callable[[WorkerReport], bool]
    ) -> None:
        """Have the workers that are due finish what they are recording, and wait within bounds."""
        catch_up()
        due = {each.clip_id for each in self._awaited() if is_due(each.report)}
        if not due:
            return
        start = time.monotonic()
        notices().due = [*notices().due, *due]
        notices().post()
        while awaited := [each for each in self._awaited() if each.clip_id in due]:
            waited = time.monotonic() - start
            for clip_id, report in awaited:
                if waited > (FINISH_SECONDS if clip_id in report["finishing"] else ANSWER_SECONDS):
                    self._seen.add(clip_id)
                    self._given_up += 1
                    _warn_of_loss(report["recordings"][clip_id], report, waited)
            time.sleep(0.02)
            catch_up()
        notices().due = []

    def _awaited(self) -> list[_OpenRecording]:
        return [
            _OpenRecording(clip_id, report)
            for report in self.reports.copy().values()
            for clip_id in report["recordings"]
            if clip_id not in self._seen
        ]


def _warn_of_loss(name: str, report: WorkerReport, waited: float) -> None:
    method = None if report["remote"] else starting.stopped().get(report["pid"])
    if method:
        warn(
            f"{name} is lost: its worker was stopped by Process.{method}(), with no time to hand "
            "it over. Let the worker return and join it, or finish the run before you stop it.",
            topic="worker stopped",
        )
    else:
        advice = report.get("risk") or "Look for an error from that worker."
        warn(
            f"{name} is lost: its worker is dead or stuck (waited {waited:.0f} s). {advice}",
            topic="worker lost",
        )
