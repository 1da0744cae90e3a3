"""A script that does at random what trainers do. All that we show equals its own log."""

import contextlib
import random
import re
from collections import Counter
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._delivery.labels import caption_for
from wandb_gym_bridge._record.capture import captures
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._record.run_process import curves, kept
from wandb_gym_bridge._transport import routing

from .envs import walk
from .truth import Kept, folder_of

pytestmark = pytest.mark.once
LIMIT = 12


class Played(NamedTuple):
    """A line of a script's own log."""

    is_evaluation: bool
    episode_return: float
    length: int
    success: bool
    step: int | None = None


class Script:
    def __init__(self, run, seed, logging, loop, in_workers):
        self.run, self.logging, self.loop = run, logging, loop
        self.random = random.Random(seed)
        self.log, self.unlogged, self.step = [], [], 0
        self.rows = {}  # the episodes that ended before each, by its step
        self.env = gym.make("Walk-v0", max_episode_steps=4 if loop == "ignores limit" else None)
        self.in_workers = in_workers  # the phases that may run there
        if in_workers:
            makers = [lambda: gym.make("Walk-v0")] * 2
            self.workers = gym.vector.AsyncVectorEnv(makers, context="fork")
        if logging == "set_step":
            wandb_gym_bridge.set_step(0)
        if logging == "own axis":
            run.define_metric("*", step_metric="frames")

    def train_and_evaluate(self, rounds):
        for _ in range(2):  # a loop's own limit is known once it has been reached twice
            self.episode(False, LIMIT)
            with wandb_gym_bridge.evaluation():
                self.episode(True, LIMIT)
        for _ in range(rounds):
            acts = [self.train, self.train, self.test_agent, self.validate, self.marked]
            self.random.choice([*acts, self.probe, self.losses, self.write])()
        self.write()
        if self.in_workers:
            self.workers.close()

    def train(self):
        self.episode(False)

    def test_agent(self):
        self.episode(True)

    def validate(self):
        self.episode(True)

    def marked(self):
        with wandb_gym_bridge.evaluation():
            self.episode(True)

    def probe(self):
        walk(self.env, 99, steps=1)

    def losses(self):
        if self.step and self.logging in ("global_step", "own axis"):
            self.run.log({"loss": 0})

    def episode(self, is_evaluation, length=None):
        length = length or min(self.random.randint(2, LIMIT + 4), LIMIT)
        pays = [self.random.randint(-500, 500) / 8 for _ in range(2)]
        success = self.random.random() < 0.3
        options = {"length": length, "info": {"is_success": success}}
        if is_evaluation in self.in_workers and self.random.random() < 0.5:
            self.workers.reset(options=options)
            for _ in range(length):
                self.workers.step(np.array(pays, np.float32)[:, None])
        else:
            del pays[1]
            if self.loop == "own limit" and length == LIMIT:
                options["length"] = 10**6
            walk(self.env, pays[0], steps=length, **options)
        self.unlogged += [
            Played(is_evaluation, pay * length, length, success, self.step) for pay in pays
        ]
        if self.random.random() < 0.3:
            slicing.flush(routing.routes().targets[0])

    def write(self):
        self.step += self.random.randint(1, 500)
        row = {"mine": self.step}
        if self.logging == "set_step":
            wandb_gym_bridge.set_step(self.step)
        elif self.logging != "step=":
            row["frames" if self.logging == "own axis" else "global_step"] = self.step
        self.run.log(row, step=self.step if self.logging == "step=" else None)
        if self.logging != "set_step":
            self.unlogged = [each._replace(step=self.step) for each in self.unlogged]
        self.rows[self.step] = self.unlogged
        self.log += self.unlogged
        self.unlogged = []


@contextlib.contextmanager
def costly_state(share, seed):
    """Only that share of the episodes gets a picture."""
    generator = random.Random(seed)
    end = captures.Captures.end

    def sometimes(self, env, trace, **options):
        end(self, env, trace, **options)
        if trace.episode > 3 and generator.random() > share:
            trace.drop_picture("It was too costly.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(captures.Captures, "end", sometimes)
        yield


def assert_every_point(stored, script, is_evaluation):
    prefix = "eval/episodes" if is_evaluation else "episodes"
    rows = {row["mine"]: row for row in stored.rows if "mine" in row}
    assert rows.keys() == script.rows.keys()
    assert len(stored.curve(f"{prefix}/return")) == sum(
        f"{prefix}/return" in r for r in rows.values()
    )
    for step, played in script.rows.items():
        played = [each for each in played if each.is_evaluation == is_evaluation]
        for name, field in (("return", 1), ("length", 2), ("success", 3)):
            mean = pytest.approx(np.mean([each[field] for each in played])) if played else None
            assert rows[step].get(f"{prefix}/{name}") == mean


@settings(max_examples=20)
@given(
    seed=st.integers(0, 10**6),
    logging=st.sampled_from(["set_step", "global_step", "step=", "own axis"]),
    loop=st.sampled_from(["plain", "own limit", "ignores limit"]),
    in_workers=st.sampled_from([(), (True,), (False, True)]),
    share=st.sampled_from([1, 0.2]),
    files=st.sampled_from([900, 8]),
)
def test_any_scripts_numbers_equal_its_own_log(
    runs, said, chosen, monkeypatch, seed, logging, loop, in_workers, share, files
):
    monkeypatch.setattr(kept, "MAX_FILES", files)
    monkeypatch.setattr(curves, "POINT_SECONDS", 0)
    # It is quiet of pictures that pass so few files.
    wandb_gym_bridge.configure(record=True, record_envs="Walk*", quiet=True)
    chosen.clear()
    run = runs.init()
    with costly_state(share, seed):
        script = Script(run, seed, logging, loop, in_workers)
        script.train_and_evaluate(60)
    folder = folder_of(run)
    stored = runs.finish(run)
    for is_evaluation in (False, True):
        log = [each for each in script.log if each.is_evaluation == is_evaluation]
        counted = [each for each in Kept(folder, is_evaluation).episodes if each.is_counted]
        rows = [Played(is_evaluation, e.score, e.steps, e.success, e.step) for e in counted]
        assert Counter(rows) == Counter(log)
        if is_evaluation or False not in in_workers:  # workers' training comes seconds later
            assert_every_point(stored, script, is_evaluation)
        captions = {c.rank: caption_for(c) for c in chosen if c.evaluation == is_evaluation}
        merits = sorted((each.success, each.episode_return) for each in log)
        for rank, (_, extreme) in (("best", merits[-1]), ("worst", merits[0])):
            said_first = re.findall(r"return (-?[\d.]+)", captions[rank])[0]
            assert float(said_first) == pytest.approx(extreme, rel=1e-5)
