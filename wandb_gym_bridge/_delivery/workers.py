"""Has workers finish what they are recording, and waits for it, within bounds."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from .._core import process_state
from .._transport.notices import NoticeWriter
from .session import Session

ANSWER_SECONDS = 5.0  # for a worker to show that it is alive
FINISH_SECONDS = 120.0  # for all workers to encode their last clips


def collect(session: Session, is_due: Callable[[dict[str, Any]], bool] = lambda _: True) -> None:
    """From the workers whose reports are due."""
    session.catch_up()
    due = {clip_id for report, clip_id in session.awaited() if is_due(report)}
    if not due:
        return
    writer, start = process_state.of(NoticeWriter), time.monotonic()
    writer.due = [*writer.due, *due]
    writer.post()
    while awaited := [pair for pair in session.awaited() if pair[1] in due]:
        waited = time.monotonic() - start
        for report, clip_id in awaited:
            if waited > (FINISH_SECONDS if clip_id in report["finishing"] else ANSWER_SECONDS):
                cause = f"its worker is dead or stuck (waited {waited:.0f} s)"
                session.give_up(clip_id, report["recordings"][clip_id], cause)
                due.remove(clip_id)
        time.sleep(0.02)
        session.catch_up()
    writer.due = []
