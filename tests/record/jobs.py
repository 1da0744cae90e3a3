"""A job's writers and its selector, with made-up episodes and no rendering."""

import math
from pathlib import Path

import wandb_gym_bridge
from wandb_gym_bridge._core import training_step
from wandb_gym_bridge._core.clip import Origin, clock
from wandb_gym_bridge._record.follow.slicing import SliceWriter
from wandb_gym_bridge._record.run_process.windows import EpisodeSelector
from wandb_gym_bridge._record.storage import slice_file
from wandb_gym_bridge._record.traces.setups import ActionSetup, Start
from wandb_gym_bridge._record.traces.trace import Trace
from wandb_gym_bridge._transport.outbox import Outbox
from wandb_gym_bridge._transport.routing import Target


class _ByHand(SliceWriter):
    def _work(self):
        """It writes only when it is told to."""


class Job:
    def __init__(self, workers=3):
        outbox = Outbox.new(".", "project/id")
        self.folder = Path(f"episodes-{outbox.folder[-8:]}").absolute()
        target = Target(outbox, Origin.here(), str(self.folder))
        self.chosen, self.episodes, self.progress = [], 0, training_step.progress()
        self.workers = [_ByHand(target) for _ in range(workers)]
        self.selector = EpisodeSelector(target, self.chosen.append)

    def play(self, score, worker=0, ending="whole", name="Any-v0", large=b"", **facts):
        facts = {
            "states": [(0, 0, None)],
            "setup": ActionSetup(Start()),
            "capture": "actions",
            "steps": 1,
            **facts,
        }
        trace = Trace(name, self.episodes, episode_return=score, ending=ending, **facts)
        trace.store(large)
        self.episodes += 1
        self.progress.env_steps = trace.steps_in_process = self.progress.env_steps + trace.steps
        trace.clock = clock()
        self.workers[worker].offer(self, trace)

    def poll(self, close=True, field="episode_return"):
        self.chosen.clear()
        for worker in self.workers:
            worker.flush()
        wandb_gym_bridge.configure(record_every=0 if close else math.pow(10, 9))
        self.selector.poll(set)
        return [(each.clip.rank, getattr(each.request.episode, field)) for each in self.chosen]

    @property
    def files(self):
        return sorted(self.folder.glob("*.zip"))

    def slices(self):
        return sorted(
            (slice_file.read(path).slice for path in self.files), key=lambda each: each.began
        )

    def kept(self):
        """Those that have their details."""
        return [episode for each in self.slices() for episode in each.detailed().episodes()]
