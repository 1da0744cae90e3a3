"""`render`, on the folders that real runs leave."""

import json
import os
import re
import shlex
import shutil
import signal
import zipfile
from pathlib import Path
from urllib.parse import unquote

import gymnasium as gym
import pytest
from click.testing import CliRunner
from PIL import Image

import wandb_gym_bridge
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._record import slice_file
from wandb_gym_bridge._record.capture import snapshots
from wandb_gym_bridge._record.choose import render_thread
from wandb_gym_bridge._record.follow import slicing
from wandb_gym_bridge._transport import routing

from ..record.envs import Walk, shown, walk
from ..record.test_launched import launch
from ..support.browser import console_line
from ..support.scripts import wait_until
from ..support.video import decode

pytestmark = pytest.mark.once
ODD = "a</script><b>'&"


def render(*arguments, status=0):
    done = CliRunner().invoke(main, ["render", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


def videos(output):
    return [Path(line).name for line in output.splitlines() if line.endswith(".mp4")]


@pytest.fixture
def train(runs, monkeypatch):
    """A job of one episode for each pay, 100 steps apart. It renders nothing itself."""
    monkeypatch.setattr(render_thread.RenderQueue, "add", lambda *_: None)
    monkeypatch.setattr(snapshots, "BURST_SECONDS", 1e6)  # or a busy machine would leave some out
    wandb_gym_bridge.configure(record=True, record_envs="*")

    def train(pays, run_id="abc", first_step=100, name="Walk-v0", **options):
        run = runs.init(id=run_id, mode="offline", **options)
        env = gym.make("Walk-v0") if name == "Walk-v0" else type(name, (Walk,), {})()
        for number, pay in enumerate(pays):
            wandb_gym_bridge.set_step(first_step + 100 * number)
            walk(env, **({"fault": "reward", "at": 3} if pay is None else {"pay": pay}))
            slicing.flush(routing.routes().targets[0])
        folder = Path(run.dir).parent
        run.finish()
        runs.started.remove(run)
        return folder

    return train


def test_by_default_the_latest_runs_ends_extremes_failures_and_a_few_between(train, said):
    train([1], "earlier").rename("wandb/offline-run-20200101_000000-earlier")
    train([2, 3, 3, -4, 3, 3, None, 3, 9, 3, 3, 3, 3, 3, 3, 5])
    _, *command = shlex.split(said.lines[-1].split("`")[1])
    assert command == ["render", "abc"]
    steps_and_returns = [
        (100, 6),
        (400, -12),
        (600, 9),
        (700, 2),
        (900, 27),
        (1000, 9),
        (1300, 9),
        (1600, 15),
    ]
    names = [f"Walk-v0_step_{step}_return_{score}.mp4" for step, score in steps_and_returns]
    assert videos(render()) == names
    assert shown(Path("episodes", names[0]).read_bytes()) == [0, 1, 2, 3]


def test_choices_by_step_over_the_jobs_of_a_resumed_run_and_several_runs(train):
    train([5, 1, 4]).rename("wandb/offline-run-20200101_000000-abc")
    train([3, 0, 2], first_step=400)
    other = train([7, 8], "other")
    assert videos(render("abc", "--worst", "--step", "150:450")) == [
        "Walk-v0_step_200_return_3.mp4"
    ]
    assert videos(render("abc", "--worst", "--step", "2.5e2:")) == ["Walk-v0_step_500_return_0.mp4"]
    assert videos(render("abc", "--first", "--last")) == [
        "Walk-v0_step_100_return_15.mp4",
        "Walk-v0_step_600_return_6.mp4",
    ]
    said = render("abc", other, "--step", "480")
    assert videos(said) == ["Walk-v0_step_500_return_0.mp4", "Walk-v0_step_200_return_24.mp4"]
    assert re.findall(r"(\d+) steps away", said) == ["20", "280"]
    listed = render("abc", "--list")
    assert re.findall(r"step (\d+) +return (\d+)", listed)[2:4] == [("300", "12"), ("400", "9")]


def test_a_large_slow_gif_with_no_strip(train):
    train([1])
    render("--best", "--height", 200, "--speed", 0.25, "--no-strip", "--gif", "--out", "a b")
    meta, frames = decode(Path("a b/Walk-v0_step_100_return_3.mp4").read_bytes())
    assert (meta["size"], meta["fps"], len(frames)) == ((200, 200), 2.5, 4)
    assert Image.open("a b/Walk-v0_step_100_return_3.gif").n_frames == 4


def test_it_overwrites_only_what_it_wrote(train):
    train([1])
    Path("episodes").mkdir()
    theirs = [Path("episodes", name) for name in ("index.html", "Walk-v0_step_100_return_3.mp4")]
    for path in theirs:
        path.write_text("mine")
    for _ in range(2):
        assert render().endswith(f"return_3_2.mp4\n{Path('episodes/index_2.html')}\n")
    theirs.append(edited := Path("episodes/index_2.html"))
    edited.write_text("mine")
    assert render().endswith("index_3.html\n")
    assert {path.read_text() for path in theirs} == {"mine"}


def test_each_error_says_what_there_is(train):
    assert "There is no run at all in" in render(status=1)
    train([1, 2])
    wandb_gym_bridge.configure(keep_megabytes=0)
    train([1], "bare")
    for arguments, words in [
        (["bare"], "Run bare has no kept episodes.*These have some: abc."),
        (["abd"], "There is no run abd in .*These have some: abc."),
        (["abc", "--step", "300:"], r"It has Walk-v0 \(train\) from step 100 to 200."),
        (["abc", "--env", "Other"], "It has Walk-v0"),
        (["abc", "--phase", "eval"], "It has Walk-v0"),
        (["abc", "--failures"], "None of those 2 episodes of abc failed."),
        (["abc", "--camera", "side"], "Walk-v0 draws itself, and has no cameras."),
    ]:
        assert re.search(words, render(*arguments, status=1))
    assert "such as 45000:50000" in render("abc", "--step", "late", status=2)
    assert not Path("episodes").exists()


@pytest.mark.needs("mujoco", "gymnasium>=1.1")
def test_a_mujoco_episode_from_another_camera_with_smooth_edges(runs, train):
    from ..record.test_true_poses import Room, episode

    run = runs.init(mode="offline")
    episode(Room())
    runs.finish(run)
    assert "no camera 'side'. Its model has: front, top." in render("--camera", "side", status=1)
    (name,) = videos(render("--camera", "front,top", "--height", 90, "--no-strip"))
    assert decode(Path("episodes", name).read_bytes())[0]["size"] == (240, 90)


def test_a_damaged_a_newer_and_another_users_file_are_named_and_skipped(train):
    folder = train([1, 2, 3, 4]) / "episodes"
    damaged, newer, linked, _ = sorted(
        folder.glob("*.zip"), key=lambda p: slice_file.read(p).slice.began
    )
    damaged.write_bytes(damaged.read_bytes()[:-30])
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("slice.json", '{"version": 2}')
    linked.symlink_to(linked.rename("elsewhere").absolute())
    said = render()
    for path, why in ((damaged, "damaged"), (newer, "version 2"), (linked, "another user's")):
        assert re.search(f"Skipping .*{path.name}: .*{why}", said)
    assert videos(said) == ["Walk-v0_step_400_return_12.mp4"]


@pytest.mark.needs("numpy>=2")
@pytest.mark.parametrize(
    ("env", "name", "frames"),
    [
        ("Walk-v0", "Walk-v0_step_5_return_6.mp4", [0, 1, 2]),  # actions
        ("Grid", "Grid_step_10_return_5.mp4", [18, 0, 6, 20, 5, 17]),  # snapshots
        ("Ladder", "Ladder_step_3_return_3.mp4", [2, 4, 6, 8]),  # of a module that is kept with it
    ],
)
def test_a_folder_in_format_1_opens(env, name, frames):
    shutil.copytree(Path(__file__).with_name("kept_v1"), "kept")
    assert videos(render("kept", "--env", env, "--best")) == [name]
    assert shown(Path("episodes", name).read_bytes()) == frames


def test_what_a_killed_job_had_seen_can_be_rendered(scripts):
    code = """
        import time
        wandb.init()
        for pay in (1, 9, 2):
            walk(gym.make("Walk-v0"), pay)
        time.sleep(200)
    """
    job = launch(scripts, code)
    wait_until(lambda: "return 27" in CliRunner().invoke(main, ["render", "--list"]).output)
    os.killpg(job.pid, signal.SIGTERM)
    job.communicate()
    assert videos(render(scripts.run_id, "--best")) == ["Walk-v0_step_6_return_27.mp4"]


OWN_ENV = """
from tests.record.envs import Walk, frame
from . import style

class Own(Walk):
    def __init__(self):
        super().__init__()
        self.lock = __import__("threading").Lock() if IS_REPLAYED else None

    def render(self):
        return frame(style.shade(self.steps))
"""


@pytest.mark.parametrize("is_replayed", [False, True], ids=["snapshots", "actions"])
def test_each_run_is_drawn_by_the_code_that_it_ran_though_that_is_gone(scripts, is_replayed):
    code = """
        import pathlib
        gym.register("Walk-v7", "own.env:Own", disable_env_checker=True)
        wandb.init(mode="offline", id=sys.argv[1])
        walk(env := gym.make("Walk-v7"))
        pathlib.Path("own/style.py").write_text("def shade(: half typed")
        walk(env, 2)
    """
    for run_id, shade in (("first", "step"), ("second", "9 - step")):
        Path("own").mkdir(exist_ok=True)
        Path("own/__init__.py").touch()
        Path("own/env.py").write_text(OWN_ENV.replace("IS_REPLAYED", str(is_replayed)))
        Path("own/style.py").write_text(f"def shade(step): return {shade}")
        job = launch(scripts, code.replace("sys.argv[1]", repr(run_id)))
        assert "WARNING" not in job.communicate()[1]
    shutil.rmtree("own")
    found = videos(render("first", "second", "--best"))
    assert [shown(Path("episodes", name).read_bytes()) for name in found] == [
        [0, 1, 2, 3],
        [9, 8, 7, 6],
    ]


PROBE = """<script>
const all = selector => [...document.querySelectorAll(selector)];
all("circle:not(.rendered)")[0].dispatchEvent(new Event("click"));
all("circle.rendered").at(-1).dispatchEvent(new Event("click"));
Promise.all(all("video").map(video => new Promise(done => {
  Object.assign(video, {loop: false, onended: () => done(video.videoWidth), onerror: done});
  video.scrollIntoView();
  setInterval(() => video.ended || video.play(), 100);
}))).then(widths => console.log("RESULT" + encodeURIComponent(JSON.stringify({
  widths, target: all(":target figcaption")[0].textContent, command: all("code")[0].textContent,
  headings: all("h2, h3").map(each => each.textContent), bold: all("b").length,
  lefts: all("section").map(each => each.offsetLeft), fetched: all("[src^=http], link").length,
}))));
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_plays_its_videos_and_its_command_adds_another(train):
    for run_id in ("one", "two"):
        train([1, 5, 2], run_id, name=ODD)
    render("one", "two", "--best")

    def look():
        Path("episodes/probe.html").write_text(Path("episodes/index.html").read_text() + PROBE)
        line = console_line("episodes/probe.html", "RESULT")
        return json.loads(unquote(re.search(r'RESULT([^"]*)', line)[1]))

    seen = look()
    title = f"{ODD}: return by step"
    assert (seen["headings"], seen["bold"]) == (["Run one", title, "Run two", title], 0)
    assert (seen["widths"], seen["fetched"]) == ([320, 320], 0)
    assert seen["lefts"][0] + 300 < seen["lefts"][1]
    assert seen["target"].startswith("1. Step 200, return 15")
    assert videos(render(*shlex.split(seen["command"])[2:])) == ["a_script_b_step_100_return_3.mp4"]
    assert look()["widths"] == [320] * 3
