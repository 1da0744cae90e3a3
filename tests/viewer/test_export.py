"""The folder that `render` writes, opened from disk."""

import json
import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._core import files
from wandb_gym_bridge._record.run_process import render_process
from wandb_gym_bridge._viewer.out_folder import OWN

from ..record.envs import shown
from ..record.known import known
from ..support.kept import ODD, own_env, render, videos
from ..support.scripts import ROOT, wait_until

expect = pytest.importorskip("playwright.sync_api").expect
from .pages import shade  # noqa: E402

pytestmark = [pytest.mark.once, pytest.mark.needs("playwright")]


def playable(viewer):
    """The run and the step of each episode whose video plays."""
    found = []
    for row in viewer["#rows tr:has(.play[title=Play])"].all():
        row.click()
        viewer.wait_for_videos(1)
        found.append(re.match(r"(.*), training step (\d+)", row.get_attribute("title")).groups())
    return sorted(found)


def test_a_moved_folder_plays_side_by_side_and_its_command_adds_an_episode(train, visit):
    for run_id, first_step in (("one", 100), ("two", 130)):
        episodes = [1, {"pay": 5, "length": 12}, 2]
        train(episodes, run_id, env=own_env(ODD), name=f"{ODD} {run_id}", first_step=first_step)
    render("one", "two", "--step", 200, "--out", "a b")
    shutil.copytree("a b", "else where #1")
    viewer = visit("else where #1")
    viewer.wait_for_videos(2)
    captions = "".join(viewer["figcaption"].all_text_contents())
    assert re.findall(r"training step (\d+)", captions) == ["200", "230"]
    viewer.hold(7)
    viewer.assert_frames([7, 7])
    assert viewer.readouts("reward") == ["5", "5"]
    assert viewer["#runs strong"].all_text_contents() == [f"{ODD} one", f"{ODD} two"]
    assert viewer["b"].count() == 0
    viewer.button("Close").first.click()
    assert shade(viewer.download("Frame")) == 7

    viewer["#rows tr"].first.click()
    command = shlex.split(viewer[".notice code"].text_content())
    assert videos(render(*command[2:])) == ["a_script_b_step_100_return_3.mp4"]
    assert [step for _, step in playable(visit("a b"))] == ["100", "200", "230"]


def test_what_was_rendered_stays_whatever_becomes_of_its_run(train, visit):
    one = train([1, 5, 2], "one", config={"seed": 1, "token": "s3cret"})
    render("one", "--first")
    first = min((one / "episodes").glob("*.zip"), key=lambda path: path.stat().st_mtime_ns)
    first.unlink()  # as a merge drops an episode
    render("one", "--best")
    train([4], "two", config={"seed": 2, "token": "s3cret"})
    render("two")
    shutil.rmtree(one)
    render("two", "--height", 64)
    viewer = visit("episodes")
    assert playable(viewer) == [("one", "100"), ("one", "200"), ("two", "100")]
    assert viewer["#runs button"].all_text_contents() == ["oneseed=1", "twoseed=2"]
    assert viewer.lines()["one"] == [(200, 15), (300, 6)]
    written = [path.read_bytes() for path in Path("episodes").rglob("*") if path.is_file()]
    assert not any(b"s3cret" in content for content in written)


def test_two_commands_at_once_and_one_that_is_interrupted_lose_nothing(train, visit, scripts):

    train([1, {"length": 4}], "one", env=known(on_render="hang", at=4))
    train([1, 2], "two")
    command = (
        "-c",
        "import tests.record.known, wandb_gym_bridge._cli as cli; cli.main()",
        "render",
    )
    first = scripts.start(*command, "one", "--first", "--last")
    scripts.python(*command, "two", "--first", "--last")
    wait_until(lambda: len(list(Path("episodes").glob("*.mp4"))) == 3)
    first.send_signal(signal.SIGINT)
    scripts.finish(first, status=1)
    assert playable(visit("episodes")) == [("one", "100"), ("two", "100"), ("two", "200")]


def test_an_env_with_no_picture_gets_its_curves_and_plots(train, visit, said):
    wandb_gym_bridge.configure(record_envs="Other")
    train([2], env=own_env("Unnamed"))
    said.one_warning()
    assert "An episode of Unnamed has no picture" in render()
    viewer = visit("episodes")
    expect(viewer[".problem"]).to_contain_text("has no picture")
    viewer.hold(2)
    assert (viewer.lines(), viewer.readouts("return so far")) == ({"abc": [(100, 6)]}, ["4"])


@pytest.mark.parametrize("name", ["../README.md", "../page.html", "link.html", "{cwd}/page.html"])
def test_a_record_that_names_another_file_writes_nothing_outside(train, name):
    train([1])
    theirs = [Path("README.md"), Path("page.html")]
    for path in theirs:
        path.write_text("mine")
    Path("episodes", OWN).mkdir(parents=True)
    for link in ("link.html", f"{OWN}/style.css"):
        Path("episodes", link).symlink_to(theirs[1].absolute())
    Path("episodes", OWN, "contents.json").write_text('{"id": "x"}')
    entry = {"name": name.format(cwd=Path.cwd()), "sha256": files.sha256(theirs[0])}
    Path("episodes", OWN, "files.json").write_text(json.dumps({"page x": entry}))
    assert render().endswith("index.html\n")
    assert [path.read_text() for path in theirs] == ["mine", "mine"]


def test_a_page_whose_contents_are_damaged_is_left_as_it_is(train):
    train([1, 2])
    render("--first")
    page = Path("episodes/index.html").read_bytes()
    Path("episodes", OWN, "contents.json").write_text('{"runs": [')
    assert render("--last").endswith("index_2.html\n")
    assert Path("episodes/index.html").read_bytes() == page


def test_a_link_in_place_of_the_pages_folder_is_refused(train):
    train([1])
    for folder in ("episodes", "theirs"):
        Path(folder).mkdir()
    Path("episodes", OWN).symlink_to("../theirs")
    assert "is a link. Remove it" in render(status=1)
    assert not list(Path("theirs").iterdir())


def test_a_colleagues_copy_says_who_can_add_an_episode_and_has_no_path(train, visit, tmp_path):
    folder = train([1, 2, 3], name="ppo")
    render(folder, "--best", "--out", tmp_path / "a b")
    assert str(tmp_path) not in Path("a b/index.html").read_text()
    viewer = visit("a b")
    viewer["#rows tr"].first.click()
    expect(viewer[".problem"]).to_contain_text("Whoever has run ppo can add it")
    viewer.button("Copy").press("Enter")
    selected = viewer.page.evaluate("getSelection().toString()")
    assert selected.startswith("wandb-gym-bridge render abc --out 'a b' --id ")
    viewer["#pictures-only"].check()
    assert viewer.column("Return") == ["9"]


@pytest.mark.needs("numpy>=2")
def test_a_render_that_was_refused_is_not_marked_as_playable(visit):
    shutil.copytree(ROOT / "tests/cli/kept_v1", "kept")
    render("kept", "--env", "Grid", "--best", status=1)
    viewer = visit("episodes")
    expect(viewer[".problem"]).to_contain_text("--trust")
    assert viewer[".play[title=Play]"].count() == 0


def test_a_page_without_its_subfolder_says_so(train, chromium):
    train([1])
    render()
    shutil.rmtree(Path("episodes", OWN))
    with chromium.new_page() as page:
        page.goto(Path("episodes/index.html").absolute().as_uri())
        expect(page.locator("#status")).to_contain_text(f"the folder {OWN} is missing")


def test_one_drawing_gives_the_file_and_every_step_for_the_page(train, visit, mocker):
    train([{"length": 20}], env=known(fps=125))
    started = mocker.spy(render_process, "RenderProcess")
    (name,) = videos(render("--best", "--no-strip"))
    assert [len(call.args[0]) for call in started.call_args_list] == [1]
    assert shown(Path("episodes", name).read_bytes()) == [0, 5, 10, 15, 20]
    viewer = visit("episodes")
    viewer.wait_for_videos(1)
    for step in (20, 7, 0):
        viewer.hold(step)
        viewer.assert_frames([step])


def test_a_page_of_an_earlier_release_keeps_its_scripts(train):
    train([1])
    theirs = [Path("episodes/index.html"), Path("episodes/wandb-gym-bridge-page/main.js")]
    theirs[1].parent.mkdir(parents=True)
    for path in theirs:
        path.write_text("old")
    assert render().endswith("index_2.html\n")
    assert [path.read_text() for path in theirs] == ["old", "old"]
