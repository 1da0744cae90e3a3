"""Kept episodes go up with their run, and come back by its address."""

import io
import itertools
import os
import shutil
import time
import uuid
import zipfile
from pathlib import Path

import gymnasium as gym
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process import render_thread, uploading, windows
from wandb_gym_bridge._record.storage import archive

from ..record.envs import shown, walk
from ..support.kept import render, videos
from ..support.scripts import wait_until
from .test_render import listed

once = pytest.mark.once


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def online(runs, monkeypatch):
    """A whole job, whose folder is then deleted. Gives its id, and what the server has."""
    monkeypatch.setattr(render_thread.RenderQueue, "add", lambda *_: None)
    wandb_gym_bridge.configure(record=True, record_envs="*", record_budget=100)

    def online(pays, first_step=100, **options):
        run = runs.init(**options)
        run_id, folder, env = run.id, Path(run.dir).parent, gym.make("Walk-v0")
        for step, pay in zip(itertools.count(first_step, 100), pays):
            walk(env, pay)
            run.log({"global_step": step})
        stored = runs.finish(run)
        shutil.rmtree(folder)
        return run_id, stored

    return online


def zips(stored):
    return [name for name in list(stored.files) if name.startswith("wandb-gym-bridge/")]


def test_a_run_whose_folder_is_gone_opens_by_its_url_and_is_fetched_once(online):
    run_id, stored = online([2, -5, 3], name="ppo")
    assert stored.metrics[:3] == [(n, {"global_step": 100 * (n + 1)}) for n in range(3)]
    said = render(f"https://wandb.example/entity/project/runs/{run_id}/files?nw=x", "--worst")
    assert "Fetching" in said
    (name,) = videos(said)
    assert (name, shown(Path("episodes", name).read_bytes())) == (
        "Walk-v0_step_200_return_-15.mp4",
        [0, 1, 2, 3],
    )
    rows = listed(f"entity/project/{run_id}")
    assert [(each["run_name"], each["return"]) for each in rows][-1] == (rows[0]["run_name"], 9)
    assert stored.gets == zips(stored) and len(stored.gets) == 1


def test_a_resumed_runs_jobs_are_joined_and_only_the_new_one_is_fetched(online):
    run_id, stored = online([1, 2], id=uuid.uuid4().hex, resume="allow")
    assert len(listed(f"entity/project/{run_id}")) == 2
    time.sleep(1)  # as a job's folder is named for its second
    online([3], first_step=300, id=run_id, resume="allow")
    assert [each["return"] for each in listed(f"entity/project/{run_id}")] == [3, 6, 9]
    assert stored.gets == zips(stored) and len(stored.gets) == 2


def test_a_sweep_stands_for_its_runs(online, server):
    ids = [online([1])[0], online([2])[0]]
    wandb_gym_bridge.configure(no_upload_episodes=True)
    bare, stored = online([3])
    assert zips(stored) == []
    server.sweeps["sweep1"] = [*ids, bare]
    address = "https://wandb.ai/entity/project/sweeps/sweep1"
    assert [each["run"] for each in listed(address)] == ids
    assert f"Run {bare} has no episodes in W&B" in render(address, "--list")
    assert "They go up under --record" in render(f"entity/project/{bare}", status=1)


def test_no_such_run_and_no_login_are_told_apart(server, scripts):
    assert "W&B has no such run or sweep" in render("entity/project/typo", status=1)
    assert "not the address of a run or a sweep" in render("https://wandb.ai/a/b", status=1)
    command = ("-m", "wandb_gym_bridge", "render", "entity/project/abc")
    done = scripts.python(*command, env={"WANDB_API_KEY": None, "NETRC": "none"}, status=1)
    assert "you are not logged in to W&B. Run `wandb login`" in done.stderr


def test_an_offline_runs_episodes_arrive_by_wandb_sync(scripts):
    code = """
        import gymnasium as gym
        from tests.record.envs import walk
        wandb_gym_bridge.configure(record=True, quiet=True)
        with wandb.init(mode="offline"):
            walk(gym.make("Walk-v0"), 4)
    """
    scripts.run(code)
    (folder,) = Path("wandb").glob("offline-run-*")
    scripts.python("-m", "wandb", "sync", folder)
    assert [each["return"] for each in listed(f"entity/project/{scripts.run_id}")] == [12]


def test_while_it_trains_each_zip_replaces_the_last(runs, online, monkeypatch):
    monkeypatch.setattr(uploading, "FIRST_SECONDS", 0)
    monkeypatch.setattr(uploading, "GROWTH", 1)
    monkeypatch.setattr(windows, "TIDY_SECONDS", 0)
    run = runs.init()
    address, stored, env = f"entity/project/{run.id}", runs.server.runs[run.id], gym.make("Walk-v0")
    for count in (1, 2):
        walk(env, count)
        wait_until(lambda count=count: zips(stored) and len(listed(address)) == count)
    assert len(zips(runs.finish(run))) == 1


@once
def test_a_week_sends_a_few_dozen():
    age, sent = uploading.FIRST_SECONDS, 0
    while age < 7 * 24 * 3600:
        age, sent = age * uploading.GROWTH, sent + 1
    assert 24 < sent < 48


@once
def test_nothing_goes_up_without_record(runs, run):
    walk(gym.make("Walk-v0"))
    assert zips(runs.finish(run)) == []


@once
@pytest.mark.parametrize(("megabytes", "count"), [(0.001, 0), (1, 1)])
def test_the_zip_counts_against_max_megabytes(online, said, megabytes, count):
    wandb_gym_bridge.configure(max_megabytes=megabytes)
    _, stored = online([1])
    assert len(zips(stored)) == count
    assert count or "this disk has the only copy" in said.one_warning()


@pytest.mark.needs("mujoco", "gymnasium>=1.1")
@pytest.mark.parametrize("is_sent", [False, True])
def test_a_large_model_stays_at_home_unless_it_is_asked_for(runs, online, said, is_sent):
    from ..record.test_true_poses import XML, Room, episode

    wandb_gym_bridge.configure(upload_models=is_sent)
    env = Room(XML.replace('width="8" height="8"', 'width="1000" height="1000"'))
    texture = env.model.tex_data
    texture[:] = list(os.urandom(texture.size))
    run = runs.init()
    address = f"entity/project/{run.id}"
    episode(env)
    stored = runs.finish(run)
    assert (len(stored.files[zips(stored)[0]]) > 2_000_000) == is_sent
    assert ("--upload-models sends that too" in said.lines[-1]) != is_sent
    output = render(address, "--best")
    assert len(videos(output)) == is_sent
    assert is_sent or "Its MuJoCo model was not uploaded" in output


@once
def test_a_zip_opens_as_it_is_and_writes_nothing_outside_the_cache(online, tmp_path):
    _, stored = online([1, 2])
    content = io.BytesIO(stored.files[zips(stored)[0]])
    with zipfile.ZipFile(content, "a") as mailed:
        for name in (
            "../../../../escaped.zip",
            f"{tmp_path}/absolute.zip",
            "pieces/../../x",
            "a.py",
        ):
            mailed.writestr(zipfile.ZipInfo(name), "text")
    Path("from a friend (1).zip").write_bytes(content.getvalue())
    assert [each["return"] for each in listed("from a friend (1).zip")] == [3, 6]
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and path.read_bytes() == b"text"
    ]


@once
def test_a_zip_that_was_unpacked_opens_and_one_that_was_zipped_again_says_to_unpack_it(online):
    _, stored = online([1, 2])
    zipfile.ZipFile(io.BytesIO(stored.files[zips(stored)[0]])).extractall("download")
    again = shutil.make_archive("again", "zip", base_dir="download")
    assert "unpack it" in render(again, status=1)
    shutil.unpack_archive(again, "unpacked")
    assert [each["return"] for each in listed("unpacked/download")] == [3, 6]


@once
def test_a_zip_that_is_damaged_foreign_or_too_large_is_refused_in_words(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 10**6)
    Path("cut.zip").write_bytes(b"PK")
    for name, member, size in (("foreign.zip", "notes.txt", 1), ("bomb.zip", "a.zip", 10**7)):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as made:
            made.writestr(member, bytes(size))
    for name, why in (("cut", "damaged"), ("foreign", "no episodes"), ("bomb", "limit of 1 MB")):
        assert why in render(f"{name}.zip", status=1)
    assert not [path for path in Path("cache").rglob("*") if path.is_file()]
