"""Stands in for the run of a Tune trial, which a logging actor has, perhaps on another node."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from ..._core import settings
from ..._core.clip import Clip, Origin, new_id
from ..._core.guard import warn
from ..._record.follow import slicing
from ..._record.run_process.render_queue import RenderQueue
from ..._record.run_process.windows import EpisodeSelector
from ..._transport import routing
from ..._transport.notices import notices
from ..._transport.outbox import Outbox, read_entry
from ..._transport.routing import Target
from . import cluster
from .results import Results


class Trial:
    """It has no thread: nothing can follow a result, as any may be the last."""

    def __init__(self, folder: str) -> None:
        self.results = Results()
        self._target = Target(
            outbox=Outbox.new(tempfile.gettempdir(), f"/{os.path.basename(folder) or new_id()}"),
            origin=Origin.here(),
            episodes=os.path.join(folder, "episodes"),
            monitored=True,
        )
        self._queue = RenderQueue(self._target.outbox.make, self.results.add, lambda _: None)
        self._selector = EpisodeSelector(self._target, self._queue.add)
        routing.routes().targets += (self._target,)
        notices().post()

    def end_window(self, is_evaluation: bool, *, show: bool, show_next: bool) -> bool:
        return self._selector.end_window(is_evaluation, show=show, show_next=show_next)

    def take(self) -> dict[str, Any]:
        """The videos and the curves' points for an iteration's result."""
        self._read_outbox()
        self._selector.poll(self._queue.pieces_in_use)
        self._queue.finish()
        values: dict[str, Any] = self.results.take()
        if not settings.is_on("no_curves"):
            values.update(self._selector.curves.take(with_the_last=False).values)
        return values

    def close(self) -> None:
        """After its runners have stopped. Its last episodes are kept, but have no video."""
        try:
            slicing.close_all()
            self._selector.finish()
            self._selector.kept.close()
        finally:
            routes = routing.routes()
            routes.targets = tuple(each for each in routes.targets if each is not self._target)
            cluster.forget_workers()
            shutil.rmtree(self._target.outbox.folder, ignore_errors=True)

    def _read_outbox(self) -> None:
        """Its runners' warnings, and the clips of any recorder."""
        notices().tend()
        outbox = self._target.outbox
        for path in outbox.paths("ready"):
            content = read_entry(path)
            path.unlink()
            if "report" in content:
                for topic, message in content["report"]["warnings"].items():
                    warn(message, topic=topic)
            else:
                video = Path(outbox.folder, content["file"])
                self.results.add(Clip(**content["clip"]), video.read_bytes())
                video.unlink()
