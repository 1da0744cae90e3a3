"""`render`, on the folders that real runs leave."""

import json
import os
import re
import shlex
import shutil
import signal
import sys
import zipfile
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import wandb_gym_bridge
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._record.storage import slice_file

from ..record.envs import shown
from ..record.test_launched import launch
from ..support.kept import ODD, backdate, own_env, render, videos
from ..support.scripts import wait_until
from ..support.video import decode

pytestmark = pytest.mark.once


def listed(*arguments):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    done = CliRunner().invoke(main, ["render", "--list", "--json", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout, parse_constant=refuse)


def test_by_default_the_latest_runs_ends_extremes_failures_and_a_few_between(train, said):
    backdate(train([1], "earlier"), "earlier")
    train([2, 3, 3, -4, 3, 3, None, 3, 9, 3, 3, 3, 3, 3, 3, 5])
    _, *command = shlex.split(said.lines[-1].split("`")[1])
    assert command == ["view", "abc"]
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
    backdate(train([5, 1, 4]), "abc")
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


def test_a_damaged_and_a_newer_file_are_named_and_skipped(train):
    paths = (train([1, 2, 4]) / "episodes").glob("*.zip")
    damaged, newer, _ = sorted(paths, key=lambda path: slice_file.read(path).slice.began)
    damaged.write_bytes(damaged.read_bytes()[:-30])
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("slice.json", '{"version": 4}')
    said = render()
    for path, why in ((damaged, "damaged"), (newer, "version 4")):
        assert re.search(f"Skipping .*{path.name}: .*{why}", said)
    assert videos(said) == ["Walk-v0_step_300_return_12.mp4"]
    assert [each["return"] for each in listed()] == [12]


@pytest.mark.needs("numpy>=2")
@pytest.mark.parametrize(
    ("env", "name", "frames"),
    [
        ("Walk-v0", "Walk-v0_step_5_return_6.mp4", [0, 1, 2]),  # actions
        ("Grid", "Grid_step_10_return_5.mp4", [18, 0, 6, 20, 5, 17]),  # frames
        ("Ladder", "Ladder_step_3_return_3.mp4", [2, 4, 6, 8]),  # of a module that is kept with it
    ],
)
def test_a_folder_in_format_1_opens(env, name, frames):
    shutil.copytree(Path(__file__).with_name("kept_v1"), "kept")
    assert videos(render("kept", "--env", env, "--best", "--trust")) == [name]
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
    def render(self):
        return frame(style.shade(self.steps))
"""


def test_each_run_shows_what_its_code_drew_though_that_is_gone(scripts):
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
        Path("own/env.py").write_text(OWN_ENV)
        Path("own/style.py").write_text(f"def shade(step): return {shade}")
        job = launch(scripts, code.replace("sys.argv[1]", repr(run_id)))
        assert "WARNING" not in job.communicate()[1]
    shutil.rmtree("own")
    found = videos(render("first", "second", "--best"))
    assert [shown(Path("episodes", name).read_bytes()) for name in found] == [
        [0, 1, 2, 3],
        [9, 8, 7, 6],
    ]


def test_the_list_as_json_has_each_episodes_numbers_and_follows_the_choices(train):
    terms = {"pay": 3, "info": {"forward": 5.0, "effort": -2.0, "is_success": True}}
    train([terms, 1, None], name="ppo-seed1", evaluations=[2])
    first, second, failure, evaluation = listed()
    assert first == {
        "id": first["id"],
        "run": "abc",
        "run_name": "ppo-seed1",
        "env": "Walk-v0",
        "phase": "train",
        "step": 100,
        "return": 9,
        "agent_return": 9,
        "steps": 3,
        "success": True,
        "has_picture": True,
        "ending": "success",
        "terms": {"forward": 15, "effort": -6},
        "weights": {},
        "is_counted": True,
        "count": 1,
    }
    assert (second["ending"], failure["ending"]) == ("terminated", "failure")
    assert listed("--phase", "eval") == [evaluation]
    assert listed("--worst") == listed("--step", 190) == listed("--id", second["id"]) == [second]
    assert listed("--failures", "--step", ":200") == []
    assert "3 steps, succeeded, terms (forward 15, effort -6)" in render("--list")
    assert not Path("episodes").exists()


def test_a_listing_keeps_an_envs_text_on_its_line(train):
    train([1], env=own_env("Two\n\x1b[2Jlines"))
    assert render("--list").splitlines()[1].startswith("  Two  [2Jlines  train")


def test_steps_may_be_written_as_people_write_them(train):
    train([1, 2, 3], first_step=999_900)
    for step in ("1M", "1000k", "1e+06", "1E6", "1_000_000", "1,000,000", "0.001b"):
        assert [each["step"] for each in listed("--step", step)] == [1_000_000]
    assert len(listed("--step", "999.95k:2.5M")) == 2
    for step in ("nan", "1e999", "-5", "1:2:3", ""):
        assert "such as 45000:50000" in render("--step", step, status=2)
    assert "give a number from 0.01 to 100" in render("--speed", "nan", status=2)


def test_failures_are_found_in_any_phase_and_in_any_of_the_runs(train):
    train([1, 2], "one", evaluations=[None])
    train([1, 2], "two")
    said = render("one", "two", "--failures")
    assert videos(said) == ["Walk-v0_eval_step_300_return_2.mp4"]
    assert "None of those 2 episodes of two failed." in said


def test_by_default_both_phases_are_rendered_and_a_role_means_training(train):
    train([1], evaluations=[5])
    names = ["Walk-v0_step_100_return_3.mp4", "Walk-v0_eval_step_200_return_15.mp4"]
    assert videos(render()) == names
    assert videos(render("--best")) == names[:1]
    assert videos(render("--best", "--phase", "eval")) == names[1:]


def test_when_all_returns_tie_there_is_no_worst(train):
    train([2, 2, 2])
    assert "no worst episode there, as all returns tie" in render("--worst", status=1)
    assert [each["step"] for each in listed("--best", "--worst")] == [300]


def test_a_winner_with_no_picture_is_named_and_the_nearest_in_rank_is_rendered(train):
    paths = (train([2, 9, 5, -1, 4]) / "episodes").glob("*.zip")
    for path in paths:
        stored = slice_file.read(path).slice
        if stored.episode_at(0).step in (200, 400, 500):
            slice_file.write(path, stored.with_details_of([]))
    for role, true, nearest in (("best", 27, 15), ("worst", -3, 6), ("last", 12, 15)):
        said = render(f"--{role}")
        assert f"the {role} episode, with return {true}, has no picture" in said
        (name,) = videos(said)
        assert name.endswith(f"_return_{nearest}.mp4")
        (episode,) = listed(f"--{role}")
        assert (episode["return"], episode["has_picture"]) == (true, False)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads memory in Linux's units")
def test_a_long_gif_takes_no_memory_for_each_frame(train, scripts):
    train([{"length": 400}])
    arguments = ["render", "--height", "480", "--no-strip"]
    render(*arguments[1:])
    code = f"""
        import resource
        from wandb_gym_bridge._cli import main
        main({[*arguments, "--gif"]}, standalone_mode=False)
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    """
    kilobytes = int(scripts.run(code, header="").stdout.split()[-1])
    assert Image.open("episodes/Walk-v0_step_100_return_400.gif").n_frames == 401
    assert kilobytes < 250_000  # its frames alone are 370 MB


def test_stills_are_spread_from_the_first_state_to_the_last(train):
    train([{"length": 12}])
    said = render("--stills", 4, "--height", 32)
    assert "shows steps 0, 4, 8, 12." in said
    image = Image.open("episodes/Walk-v0_step_100_return_12.png")
    assert image.size == (4 * 32, 32)
    greys = [image.getpixel((32 * n + 16, 16))[0] for n in range(4)]
    assert greys == pytest.approx([0, 40, 80, 120], abs=2)  # as it was kept in H.264


def test_a_picture_that_is_too_wide_for_a_video_is_refused_in_words(train):
    train([1], env=own_env("Wide", render=lambda self: [[[0, 0, 0], [99, 99, 99]] * 8] * 2))
    assert "17280 pixels wide, and the most is 16384" in render("--height", 2160, status=1)


def test_a_gif_that_ffmpeg_cannot_make_is_a_clear_error(train, monkeypatch):
    train([1])
    render()
    monkeypatch.setenv("FFMPEG_BINARY", shutil.which("false"))
    assert "Could not make a GIF, as ffmpeg exited with 1" in render("--gif", status=1)


def test_an_odd_name_is_text_in_a_files_name(train):
    train([1], env=own_env(f"../../{ODD}"))
    assert videos(render()) == ["a_script_b_step_100_return_3.mp4"]
