"""Which runs the page offers and shows, and its curves beside their scripts' own logs."""

import json
import random
import re
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.storage import slice_file
from wandb_gym_bridge._record.storage.store import ABOUT

from ..cli.test_render import listed
from ..record.envs import Walk, walk
from ..support.kept import backdate, own_env, render
from .weeks import write_week

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.once, pytest.mark.needs("playwright")]


def shown_runs(viewer):
    return viewer["#runs strong"]


def test_plain_view_offers_every_run_and_a_later_one_appears(train, serve, visit):
    for number, rate in enumerate((0.1, 0.1, 0.5)):
        train([number], f"run{number}", config={"lr": rate, "seed": number})
    viewer = visit(serve())
    expect(shown_runs(viewer)).to_have_text(["run2"])
    viewer["#picker-title"].click()
    expect(viewer["#offers strong"]).to_have_text(["run2", "run1", "run0"])
    viewer["#search"].fill("LR=0.1")
    expect(viewer["#offers strong"]).to_have_text(["run1", "run0"])
    viewer["#offer-run0"].check()
    viewer.wait_for_lines({"run2": [(100, 6)], "run0": [(100, 0)]})
    viewer.button("Show these").click()
    viewer.wait_for_lines({"run0": [(100, 0)], "run1": [(100, 3)]})
    train([7], "later")
    viewer.wait_for_lines({"run0": [(100, 0)], "run1": [(100, 3)], "later": [(100, 21)]})


def test_of_a_sweep_only_the_chosen_runs_are_read(train, serve, visit, mocker):
    original = train([1], "r0")
    for number in range(1, 300):
        copy = Path(f"wandb/run-20200101_000000-r{number}/episodes")
        shutil.copytree(original / "episodes", copy)
        (copy / ABOUT).write_text(json.dumps({"id": f"r{number}", "name": f"sweep-{number}"}))
    read = mocker.spy(slice_file, "read")
    viewer = visit(serve())
    expect(viewer["#picker-title"]).to_have_text("Runs: 1 of 300")
    assert {call.args[0].parent for call in read.call_args_list} == {original / "episodes"}


def test_a_pattern_and_a_wandb_folder_stand_for_their_runs(train, serve, visit):
    for number, name in enumerate(("hopper-1", "ant-1", "hopper-2")):
        train([1], f"id{9 - number}", name=name)
    assert [each["run_name"] for each in listed("hopper*")] == ["hopper-1", "hopper-2"]
    assert len(listed("wandb")) == len(listed(".")) == 3
    assert "There is no run walker*" in render("walker*", status=1)
    expect(shown_runs(visit(serve("hopper*")))).to_have_text(["hopper-1", "hopper-2"])


def test_of_two_runs_that_began_in_one_second_the_later_is_the_latest(train):
    for run_id in ("z", "a"):
        backdate(train([1], run_id), run_id)
    assert [each["run"] for each in listed()] == ["a"]


def test_a_training_that_has_just_begun_is_waited_for(begin, serve, visit):
    training = begin()
    viewer = visit(serve())
    expect(viewer["#advice"]).to_contain_text("has no episode yet")
    expect(viewer["#how-to-start"]).to_be_hidden()
    training.play(1)
    expect(viewer["#rows tr"]).to_have_count(1)
    training.finish()


def logged(runs, name, length, config):
    """A run whose episodes last about that long. Gives its own log, of steps and returns."""
    run = runs.init(mode="offline", id=name, config=config)
    env, chance, log, step = Walk(), random.Random(name), [], 0
    while step < 3000:
        steps = chance.randint(2, 2 * length)
        pay = step // 300 + chance.randint(-2, 2)
        step += steps
        wandb_gym_bridge.set_step(step)
        walk(env, pay, length=steps)
        log.append((step, pay * steps))
    runs.finish(run)
    return np.array(log)


def own_means(log, middles):
    width = np.diff(middles).min()
    inside = [(log[:, 0] >= x - width / 2) & (log[:, 0] < x + width / 2) for x in middles]
    assert sum(map(np.sum, inside)) == len(log)
    return [log[rows, 1].mean() for rows in inside]


@pytest.fixture
def logs(begin, runs):
    wandb_gym_bridge.configure(record_envs="Other", quiet=True)
    configs = {"fast": (3, 0.1, 1), "slow": (15, 0.1, 2), "other": (6, 0.5, 1)}
    return {
        name: logged(runs, name, length, {"lr": rate, "seed": seed})
        for name, (length, rate, seed) in configs.items()
    }


def test_runs_of_different_speeds_have_their_own_means_over_the_same_bins(logs, serve, visit):
    viewer = visit(serve(*logs))
    lines = {name: dict(points) for name, points in viewer.lines().items()}
    middles = sorted(lines["fast"])
    for name, log in logs.items():
        assert lines[name].keys() <= {*middles, middles[-1] + middles[1] - middles[0]}
        shown = own_means(log, sorted(lines[name]))
        assert [lines[name][x] for x in sorted(lines[name])] == pytest.approx(shown)
    band = viewer.page.evaluate("chart.data.find((each) => each.fill)")
    edges = np.reshape(band["x"][: len(band["x"]) // 2], (-1, 2))
    highs, lows = np.split(np.array(band["y"]), 2)
    for step, score in logs["fast"]:
        (bin_,) = np.flatnonzero((edges[:, 0] <= step) & (step < edges[:, 1]))
        assert lows[::-1][2 * bin_] <= score <= highs[2 * bin_]

    viewer.zoom("1k", "1.05k")
    inside = {name: log[(log[:, 0] >= 1000) & (log[:, 0] <= 1050)] for name, log in logs.items()}
    expect(viewer["#table-title"]).to_have_text(f"{sum(map(len, inside.values()))} episodes")
    assert viewer.lines()["fast"][1:-1] == list(map(tuple, inside["fast"]))
    said = re.search(r"mean return (\S+) over (\d+)", viewer["#summary li"].first.text_content())
    true = inside["fast"][:, 1].mean(), len(inside["fast"])
    assert tuple(map(float, said.groups())) == pytest.approx(true, rel=1e-3)


def test_seeds_are_grouped_as_the_mean_of_their_means(logs, serve, visit):
    viewer = visit(serve(*logs))
    fast, slow = (dict(viewer.lines()[name]) for name in ("fast", "slow"))
    viewer["#grouped"].check()
    lines = viewer.lines()
    assert list(lines) == ["lr=0.1, 2 seeds", "other"]
    both = fast.keys() & slow.keys()
    assert len(both) > 10
    grouped = dict(lines["lr=0.1, 2 seeds"])
    assert [grouped[x] for x in both] == pytest.approx([(fast[x] + slow[x]) / 2 for x in both])


def test_a_click_between_two_points_plays_the_run_whose_line_it_is(begin, serve, visit):
    training = begin("sparse")
    training.play(1)
    training._step = 1100
    training.play(1)
    training.finish()
    training = begin("dense")
    training.play(*[2] * 10, 9)
    training.finish()
    viewer = visit(serve("sparse", "dense"))
    assert viewer.point_at(800, 3).startswith("sparse")
    viewer.click_curve(800, 3)
    expect(viewer[".panel h3"]).to_have_text(["Asparse"])
    expect(viewer["figcaption"]).to_contain_text("training step 1100")


def test_the_page_follows_the_runs_of_another_env(train, serve, visit):
    train([1, 2], "walker")
    train([3], "climber", env=own_env("Climb"), first_step=5000)
    viewer = visit(serve("walker", "climber"))
    expect(viewer["#run-1"]).to_contain_text("on Climb")
    viewer.zoom("100", "150")
    viewer["#env"].select_option("Climb")
    viewer.wait_for_lines({"climber": [(5000, 9)]})
    expect(viewer[".panel h3"]).to_have_text(["Aclimber"])
    viewer["#run-1"].click()
    expect(viewer["#chart-key"]).to_contain_text("None of the runs that are shown has episodes")


def test_ten_runs_with_long_names_can_be_told_apart(serve, visit, tmp_path):
    folders = [write_week(tmp_path, seed, stretches=2) for seed in range(10)]
    for seed, folder in enumerate(folders):
        about = {"id": f"w{seed}", "name": f"HalfCheetah-v4__ppo_continuous_action__{seed}__1714"}
        (folder / "episodes" / ABOUT).write_text(json.dumps(about))
    viewer = visit(serve(*map(str, folders)), width=360, height=740)
    assert shown_runs(viewer).all_text_contents() == [f"…{seed}__1714" for seed in range(10)]
    colours = viewer.page.evaluate("chart.data.flatMap((each) => each.line?.color ?? [])")
    assert len(set(colours)) == 10
    assert viewer["header"].bounding_box()["height"] < 740 / 5


def test_view_asks_no_resolver(serve, mocker):
    asked = mocker.spy(socket, "getfqdn")
    serve()
    assert not asked.called
