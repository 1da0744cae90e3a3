"""Episodes in Python, in a real notebook, and in one file."""

import re
import sys
from pathlib import Path

import pytest

import wandb_gym_bridge

from ..cli.test_render import listed
from ..record.envs import shown
from ..support.kept import ODD, own_env, render
from ..support.scripts import ROOT, TIMEOUT

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.once, pytest.mark.needs("playwright", "pandas")]


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def paid(forward, **more):
    return {"pay": forward - 1, "info": {"forward": forward, "effort": -1.0, **more}}


@pytest.fixture
def seeds(train):
    train([paid(3.0, is_success=True), paid(-2.0), None], "one", name="ppo-seed1", evaluations=[4])
    train([paid(5.0), paid(6.0)], "two", name="ppo-seed2")


def test_the_table_is_the_listing_with_a_column_for_each_term(seeds):
    table = wandb_gym_bridge.episodes("ppo-seed1", Path("wandb/latest-run"))
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    for row, own in zip(rows, listed("ppo-seed1", "ppo-seed2"), strict=True):
        terms = {f"terms/{name}": value for name, value in own.pop("terms").items()}
        assert {name: row.pop(name) for name in own} == own
        assert {name: value for name, value in row.items() if value} == {
            name: value for name, value in terms.items() if value
        }


def test_an_episodes_steps_and_its_video(seeds):
    table = wandb_gym_bridge.episodes("ppo-seed1")
    worst = table.loc[table["return"].idxmin()]
    steps = wandb_gym_bridge.steps("ppo-seed1", worst["id"])
    assert list(steps.index) == [1, 2, 3]
    assert steps.loc[3, ["reward", "terms/forward", "actions/action 0"]].tolist() == [-3, -2, -3]
    video = wandb_gym_bridge.video("ppo-seed1", worst["id"])
    assert shown(Path(video).read_bytes()) == [0, 1, 2, 3]


def test_each_mistake_has_a_clear_error(seeds, train, said, monkeypatch):
    wandb_gym_bridge.configure(record_envs="Other")
    train([1], "bare", env=own_env("Unnamed"))
    said.one_warning()
    (bare,) = wandb_gym_bridge.episodes("bare")["id"]
    for call, arguments, kind, words in [
        (wandb_gym_bridge.episodes, ["typo"], LookupError, "There is no run typo"),
        (wandb_gym_bridge.steps, ["one", "abc"], LookupError, "has no episode 'abc'"),
        (wandb_gym_bridge.steps, ["one", 3], TypeError, "the column 'id'"),
        (wandb_gym_bridge.video, ["bare", bare], LookupError, "has no picture.*record.envs"),
    ]:
        with pytest.raises(kind, match=words):
            call(*arguments)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ModuleNotFoundError, match="pip install pandas"):
        wandb_gym_bridge.episodes("one")


def test_one_file_holds_the_videos_and_replaces_nothing(train, visit):
    train([1, {"length": 7, "pay": 2}], env=own_env(ODD), name=ODD)
    Path("out").mkdir()
    Path("out/episodes.html").write_text("mine")
    said = render("--one-file", "--best", "--out", "out")
    made = Path("out/episodes_2.html")
    assert sorted(Path("out").iterdir()) == [Path("out/episodes.html"), made]
    assert f"The file has {made.stat().st_size / 1e6:.1f} MB" in said
    viewer = visit(made.absolute().as_uri())
    viewer.wait_for_videos(1)
    viewer.hold(5)
    viewer.assert_frames([5])
    assert viewer["#runs strong"].text_content() == ODD
    assert "leave out --gif" in render("--one-file", "--gif", status=2)


@pytest.mark.needs("nbclient", "ipykernel")
def test_the_pages_example_runs_in_a_notebook_and_shows_in_a_browser(seeds, chromium, monkeypatch):
    import nbclient
    from nbformat import v4

    text = (ROOT / "docs/anywhere.md").read_text().partition("## In Python")[2].partition("##")[0]
    lines = ["import wandb_gym_bridge", *re.findall(r"^    (.*)", text, re.MULTILINE)]
    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, lines)))
    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(Path("jupyter").absolute()))
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    nbclient.NotebookClient(notebook, timeout=TIMEOUT, startup_timeout=TIMEOUT).execute()
    outputs = [each for cell in notebook.cells for each in cell.outputs if "data" in each]
    Path("shown.html").write_text("".join(each.data["text/html"] for each in outputs))
    errors = []
    with chromium.new_page() as page:
        page.on("pageerror", errors.append)
        page.goto(Path("shown.html").absolute().as_uri())
        expect(page.locator("table")).to_contain_text("terms/forward")
        page.wait_for_function("() => document.querySelector('video').duration > 0")
        cell = page.frame_locator("iframe")
        expect(cell.locator("#runs strong")).to_have_text(["ppo-seed1", "ppo-seed2"])
        cell.locator("#rows tr").first.click()
        expect(cell.locator("video:visible")).to_have_count(1)
        expect(cell.locator("#cursor")).to_have_text("Step 3 of 3")
    assert not errors
