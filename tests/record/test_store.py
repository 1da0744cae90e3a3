"""A kept job opens safely, whatever has befallen its files."""

import gzip
import io
import json
import os
import pickle
import random
import zipfile
from pathlib import Path

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.episodes.tally import Tally
from wandb_gym_bridge._record.run_process import kept
from wandb_gym_bridge._record.storage import slice_file
from wandb_gym_bridge._record.storage.store import KeptJob
from wandb_gym_bridge._record.traces.trace import PIECE_BYTES

from .envs import walk
from .jobs import Job
from .test_curves import Market
from .truth import Kept, folder_of

pytestmark = pytest.mark.once


def three_stretches():
    job = Job()
    for score in (1.0, 2.0, 3.0):
        job.play(score)
        job.poll()
    return job


def opened(folder):
    """The job, and why each file was skipped."""
    skipped = []
    job = KeptJob(folder, lambda path, why: skipped.append(why))
    job.refresh()
    return job, skipped


def test_a_kill_between_a_merges_write_and_its_removals_counts_nothing_twice(monkeypatch):
    job = three_stretches()
    before = {path: path.read_bytes() for path in job.files}
    monkeypatch.setattr(kept, "MAX_FILES", 1)
    job.poll()
    for path, content in before.items():
        path.write_bytes(content)
    assert (len(job.files), Kept(job.folder).tally.count) == (4, 3)


@pytest.mark.parametrize("reads", [0, 1, 2])
def test_a_read_during_a_merge_counts_each_episode_once(monkeypatch, reads):
    job = three_stretches()
    read, calls = slice_file.read, []

    def interrupted(path, **options):
        calls.append(path)
        if len(calls) == reads + 1:
            monkeypatch.setattr(kept, "MAX_FILES", 1)
            job.poll()
        return read(path, **options)

    monkeypatch.setattr(slice_file, "read", interrupted)
    assert (Kept(job.folder).tally.count, len(job.files)) == (3, 1)


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["slice.json"])
    change(index)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "slice.json": json.dumps(index)}.items():
            archive.writestr(name, content)


def test_fields_that_a_later_release_adds_are_ignored():
    def add_fields(index):
        for part in (index, *index["details"]):
            part["new"] = [1]

    job = three_stretches()
    rewrite(job.files[0], add_fields)
    assert Kept(job.folder).tally.count == 3


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("slice.json", b" " * (slice_file.MAX_INDEX_BYTES + 1))


def name_a_piece(index):
    index["details"][0]["piece_names"] = ["../../secret"]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "damaged"),
        (lambda path: rewrite(path, lambda index: index.update(version=4)), "version 4"),
        (lambda path: rewrite(path, lambda index: index.update(is_evaluation="x")), "damaged"),
        (lambda path: rewrite(path, name_a_piece), "damaged"),
        (lambda path: os.truncate(path, slice_file.MAX_FILE_BYTES + 1), "limit of 1000 MB"),
        (zip_bomb, "limit of 10 MB"),
        (lambda path: (path.unlink(), os.mkfifo(path)), "no regular file"),
    ],
)
def test_a_bad_file_is_named_once_and_the_rest_open(damage, why):
    job = three_stretches()
    damage(job.files[0])
    found, skipped = opened(job.folder)
    assert not found.refresh()
    assert (sum(map(len, found.series.values())), len(skipped)) == (2, 1)
    assert why in skipped[0]


def test_a_piece_that_unpacks_too_far_is_refused():
    Path("pieces").mkdir()
    Path("pieces/ab").write_bytes(gzip.compress(bytes(50 * PIECE_BYTES)))
    with pytest.raises(ValueError, match="too large"):
        slice_file.read_pieces(Path(), ["ab"])


def mutated(content, generator):
    start = generator.randrange(len(content))
    new = generator.choice([b"", b"-", b"9" * 30, b"null", b"1e999", generator.randbytes(2)])
    return content[:start] + new + content[start + generator.choice([0, 1, 1, 4]) :]


def test_mutated_files_are_read_or_skipped_and_nothing_is_unpickled(runs, chosen, mocker):
    wandb_gym_bridge.configure(record=True, quiet=True)
    run = runs.init(mode="offline")
    for gain in (2, 3):
        walk(Market(), gain)
    folder = folder_of(run)
    run.finish()
    for name in ("load", "loads", "Unpickler"):
        mocker.patch.object(pickle, name, side_effect=SystemExit)
    path, *others = folder.glob("*.zip")
    for other in others:
        other.unlink()
    original, generator, outcomes = path.read_bytes(), random.Random(0), set()
    with zipfile.ZipFile(io.BytesIO(original)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(1500):
        target = generator.choice(["the zip", "slice.json", "rows", "rows", "0.steps"])
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in members.items():
                if name == target != "slice.json":
                    content = gzip.compress(mutated(gzip.decompress(content), generator))
                elif name == target:
                    content = mutated(content, generator)
                archive.writestr(name, content)
        if target == "the zip":
            path.write_bytes(mutated(original, generator))
        outcomes.add(look_at_everything(folder))
    assert outcomes == {"skipped", "no steps", "read"}


def look_at_everything(folder):
    job, skipped = opened(folder)
    for slice_ in job.series.values():
        tally = Tally.of(slice_.table)
        assert isinstance(tally.curves(tally), dict)
        for episode in slice_.episodes():
            assert labels.describe(episode) + episode.step_label
            try:
                job.steps(episode)
            except (OSError, ValueError):
                return "no steps"
    return "skipped" if skipped else "read"


def test_a_run_keeps_its_name_and_config_but_no_secret(runs, chosen):
    wandb_gym_bridge.configure(record=True, quiet=True)
    secrets = {"hf_token": "s1", "db": {"url": "postgres://me:s2@host", "apiKey": "s3", "port": 5}}
    run = runs.init(
        mode="offline", name="ppo-seed1", config={"lr": 3e-4, "sizes": [64, 64], **secrets}
    )
    walk(Market())
    run.config.update({"seed": 1})
    folder, run_id = folder_of(run), run.id
    run.finish()
    about = opened(folder)[0].about
    assert (about.id, about.name) == (run_id, "ppo-seed1")
    assert about.config == {"lr": 3e-4, "sizes": "[64, 64]", "db.port": 5, "seed": 1}
