"""The player, under `view`."""

import contextlib
import json
import os
import re
import shutil
import signal

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process import render_process
from wandb_gym_bridge._viewer import on_demand, previews
from wandb_gym_bridge._viewer.data import player_look
from wandb_gym_bridge._viewer.live_runs import LiveRuns

from ..record.envs import Walk, frame
from ..record.known import known
from ..support.kept import own_env
from ..support.scripts import ROOT, wait_until
from ..support.video import SHADES, shades

expect = pytest.importorskip("playwright.sync_api").expect
from .pages import shade  # noqa: E402

pytestmark = [pytest.mark.once, pytest.mark.needs("playwright")]


class Runner(Walk):
    """As fast as Hopper, whose videos show one step in five. Its numbers tell the step."""

    def __init__(self):
        super().__init__(fps=125)

    def step(self, action):
        observation, _, is_over, _, _ = super().step(action)
        info = {"forward": 2.0 * self.steps, "effort": -0.5 * (self.steps % 4), "x": self.steps % 5}
        return observation, info["forward"] + info["effort"], is_over, False, info


def test_every_step_can_be_held_with_its_own_frame_and_numbers(train, serve, visit):
    train([{"length": 260, "pay": 7}], env=Runner())
    viewer = visit(serve())
    viewer.wait_at(260)  # it plays by itself, and holds the ending
    viewer.assert_frames([260 % SHADES])
    for step in (0, 259, 1, 131, 9, 10, 11):
        viewer.hold(step)
        viewer.assert_frames([step % SHADES])
    viewer["h1"].click()
    for key, step in (("ArrowRight", 12), ("Shift+ArrowRight", 22), ("ArrowLeft", 21)):
        viewer.page.keyboard.press(key)
        viewer.wait_at(step)
        viewer.assert_frames([step])
    numbers = {"reward": "41.5", "forward": "42", "effort": "-0.5", "action 0": "7", "x": "1"}
    assert {name: viewer.readouts(name)[0] for name in numbers} == numbers
    viewer.page.mouse.wheel(0, 2000)
    viewer.page.mouse.wheel(0, -2000)
    viewer.wait_at(21)

    plot = viewer[".plot"].first
    plot.click(position={"x": plot.bounding_box()["width"] / 2, "y": 10})
    viewer.wait_at(130)
    viewer.assert_frames([130 % SHADES])
    assert viewer.readouts("forward") == ["260"]

    assert shade(viewer.download("Frame")) == 130 % SHADES
    assert shades(viewer.download("Video")) == [step % SHADES for step in range(261)]
    rows = viewer.csv("Steps")
    assert len(rows) == 260
    assert (rows[2]["step"], rows[2]["reward"], rows[2]["terms/effort"]) == ("3", "4.5", "-1.5")

    viewer["#speed"].select_option("0.02")
    viewer["h1"].click()
    viewer.page.keyboard.press("Space")
    expect(viewer["#cursor"]).not_to_contain_text("Step 130 of")
    viewer.page.keyboard.press("Space")
    step = int(viewer["#slider"].input_value())
    viewer.wait_at(step)
    viewer.assert_frames([step % SHADES])


def test_the_same_step_in_other_runs_plays_side_by_side_on_one_cursor(train, serve, visit):
    train([1, {"length": 9}, 1], "one")
    train([1, {"length": 5}, 1], "two", first_step=110)
    train([{"length": 7}], "three", first_step=8043)
    viewer = visit(serve("one", "two", "three"))
    viewer.page.get_by_label(re.compile("^Play one, training step 200")).click()
    viewer.wait_for_videos(1)
    viewer.button("The same step in the other runs").click()
    viewer.wait_for_videos(3)
    viewer.wait_at(9)
    assert viewer[".panel h3"].all_text_contents() == ["Aone", "Btwo", "Cthree"]
    captions = "".join(viewer["figcaption"].all_text_contents())
    assert re.findall(r"training step (\d+)", captions) == ["200", "210", "8043"]
    assert re.findall(r"([\d,]+) steps after A", captions) == ["10", "7,843"]
    viewer.assert_frames([9, 5, 7])
    assert viewer[".held"].all_text_contents() == ["", "Last frame: step 5", "Last frame: step 7"]
    viewer.hold(6)
    viewer.assert_frames([6, 5, 6])
    assert viewer.readouts("reward") == ["1", "1", "1"]
    assert viewer[".track:has(.name[title=reward]) .readouts .faint"].count() == 1  # it has ended
    assert len({video.bounding_box()["y"] for video in viewer["video"].all()}) == 1
    for step in (100, 300):
        viewer.page.get_by_label(re.compile(f"^Play beside.*one, training step {step}")).click()
    viewer.wait_for_videos(4)
    expect(viewer["figcaption"].last).to_contain_text("training step 300")


def test_new_episodes_come_in_and_the_address_keeps_what_is_chosen(begin, serve, visit, mocker):
    started = mocker.spy(on_demand, "RenderProcess")
    viewer = visit(serve())
    expect(viewer["#empty"]).to_contain_text("wandb-gym-bridge run --record train.py")
    training = begin()
    training.play({"length": 8}, {"length": 8}, {"length": 8})
    expect(viewer["#rows tr"]).to_have_count(3)
    viewer["#rows tr"].nth(1).click()
    viewer.wait_at(8)
    viewer.hold(4)
    viewer["#from"].fill("150")
    viewer["#from"].press("Enter")
    training.play(5)
    expect(viewer["#rows tr"]).to_have_count(3)
    expect(viewer["#rows"]).to_contain_text("400")
    renders = started.call_count
    viewer.page.wait_for_url(re.compile("from=150.*cursor=4"))
    for again in (viewer, visit(f"{serve()}#{viewer.page.url.partition('#')[2]}")):
        again.wait_for_videos(1)
        again.wait_at(4)
        again.assert_frames([4])
        assert again.column("Step") == ["200", "300", "400"]
        expect(again["figcaption"]).to_contain_text("training step 200")
    assert started.call_count == renders  # another `view` finds the video kept
    training.finish()


def test_an_episode_with_no_picture_has_its_plots_and_says_why(train, serve, visit, said):
    wandb_gym_bridge.configure(record_envs="Other")
    train([{"length": 6, "pay": 2}], env=own_env("Unnamed"))
    said.one_warning()
    viewer = visit(serve())
    expect(viewer[".problem"]).to_contain_text(re.compile("has no picture.*record.envs"))
    viewer.hold(3)
    assert viewer.readouts("return so far") == ["6"]


def test_a_render_that_fails_gives_the_cause_and_the_cure(train, serve, visit, said):
    train([1], env=own_env("Dark", render=lambda self: frame(0)))
    said.one_warning()
    viewer = visit(serve())
    expect(viewer[".problem"]).to_contain_text(re.compile("one flat colour. Have render"))


@pytest.mark.needs("numpy>=2")
def test_code_that_an_older_release_kept_plays_only_with_trust(serve, visit):
    shutil.copytree(ROOT / "tests/cli/kept_v1", "kept")
    expect(visit(serve("kept"))[".problem"]).to_contain_text("--trust")
    visit(serve("kept", is_trusted=True)).wait_for_videos(1)


def test_a_filmed_episode_needs_no_render_process_and_says_which_step_it_shows(
    begin, serve, visit, clock, mocker
):
    training = begin()
    wandb_gym_bridge.configure(record_budget=3)
    clock.cost = 0.7
    training.play({"length": 20})
    clock.now += 1000
    training.play({"length": 20})
    training.finish()
    mocker.patch.object(on_demand, "RenderProcess", None)
    viewer = visit(serve())
    viewer.wait_at(20)
    for step, filmed in ((20, 20), (9, 9), (11, 9), (19, 18), (1, 0)):
        viewer.hold(step)
        viewer.assert_frames([filmed])
        expect(viewer[".held"]).to_have_text(f"Latest frame: step {filmed}" * (step != filmed))


def test_with_no_core_free_it_says_so_and_can_be_hurried(train, serve, visit, monkeypatch):
    """A stopped process stands for one that gets no CPU."""
    monkeypatch.setattr(render_process, "_lower_priority", lambda pid: os.kill(pid, signal.SIGSTOP))
    monkeypatch.setattr(on_demand, "STALLED_SECONDS", 0.5)
    train([1], env=known())
    viewer = visit(serve())
    expect(viewer[".notice"]).to_contain_text("Waiting for a free core")
    expect(viewer["progress"]).to_be_visible()
    viewer.button("Render at normal priority").click()
    viewer.wait_for_videos(1)


def test_a_video_appears_at_the_held_step_and_not_at_its_first(train, serve, visit):
    train([{"length": 8}])
    viewer = visit(serve())
    viewer.wait_for_videos(1)
    viewer.hold(4)
    viewer.page.wait_for_url(re.compile("cursor=4"))
    held_at = viewer["video"].evaluate("(video) => video.currentTime")
    viewer.page.add_init_script(
        """new MutationObserver(() => {
          const video = document.querySelector("video:not([hidden])");
          if (video) window.appearedAt ??= video.seeking ? "seeking" : video.currentTime;
        }).observe(document, { subtree: true, attributes: true })"""
    )
    viewer.page.reload()
    viewer.wait_for_videos(1)
    assert viewer.page.evaluate("window.appearedAt") == held_at > 0


@pytest.fixture
def stopped_videos(monkeypatch):
    """No video is ever rendered."""
    monkeypatch.setattr(on_demand, "MAX_PROCESSES", 0)


def assert_preview(viewer, step):
    viewer.hold(step)
    wait_until(lambda: shade(viewer[".screen img"].screenshot()) == step)
    expect(viewer[".held"]).to_have_text("")


def test_any_step_is_drawn_before_the_video_by_a_process_that_stays(
    train, serve, visit, stopped_videos, mocker
):
    train([{"length": 9}, {"length": 20}], env=known())
    started = mocker.spy(render_process, "start")
    viewer = visit(serve())
    viewer.wait_at(20)  # it plays by itself
    for step in (20, 3, 17, 0):
        assert_preview(viewer, step)
    viewer["#rows tr"].first.click()
    viewer.wait_at(9)
    assert_preview(viewer, 5)
    assert started.call_count == 1


@pytest.mark.parametrize("is_disturbed", [False, True])
def test_a_replay_that_differs_later_shows_no_frame(begin, serve, is_disturbed):
    training = begin(env=known())
    training.env.reset(options={"length": 6})
    for step in range(6):
        training.env.step(np.ones(1, np.float32))
        if step == 3 and is_disturbed:
            training.env.unwrapped.np_random.normal()
    training.finish()
    runs = LiveRuns([], print)
    (job,) = runs.catalogue("", None).jobs
    (line,) = json.loads(bytes(runs.lines(job.run, job.name)))
    key = f"{job.run}/{job.name}/{line['ids']}"
    with contextlib.closing(previews.Previews()) as drawing:
        frame = drawing.frame(runs.render_request(key, player_look(None), False), 2)
    assert (frame and frame.step) == (None if is_disturbed else 2)


def test_the_others_play_while_one_is_rendered(train, serve, visit, stopped_videos, monkeypatch):
    monkeypatch.setattr(previews, "MAX_PROCESSES", 0)
    train([{"length": 6}], "filmed")
    train([{"length": 6}], "replayed", env=known())
    viewer = visit(serve("filmed", "replayed"))
    viewer.wait_at(6)
    viewer.assert_frames([6])
    expect(viewer[".notice:visible"]).to_contain_text("Waiting to be rendered")


def test_the_frame_at_a_step_is_that_steps_at_125_fps_and_480_pixels(train, serve, visit):
    large = own_env("Large", render=lambda self: np.full((480, 480, 3), frame(self.steps)[0, 0, 0]))
    large.metadata = {**large.metadata, "render_fps": 125}
    train([{"length": 200}], env=large)
    viewer = visit(serve())
    viewer.wait_at(200)
    for step in (200, 199, 101, 26, 1):
        viewer.hold(step)
        viewer.assert_frames([step % SHADES])


def test_the_frame_is_right_though_the_browser_leaves_an_old_one_in_the_video(train, serve, visit):
    train([{"length": 9}])
    viewer = visit(serve())
    viewer.wait_at(9)
    viewer.page.add_style_tag(content="video { filter: brightness(0) }")
    viewer.hold(4)
    viewer.assert_frames([4])


def test_after_a_click_the_keys_are_the_players_and_plus_keeps_the_step(train, serve, visit):
    train([{"length": 9}, {"length": 9}])
    viewer = visit(serve())
    viewer["#rows .play"].first.click()
    viewer.wait_at(9)
    viewer["#speed"].click()
    viewer["#speed"].select_option("0.02")
    viewer.button("All").click()
    viewer.page.keyboard.press("ArrowLeft")
    viewer.wait_at(8)
    viewer["#rows .beside"].last.click()
    viewer.wait_for_videos(2)
    viewer.assert_frames([8, 8])
    viewer.page.keyboard.press("Space")
    expect(viewer["#play"]).to_have_text("Pause")
    assert viewer[".panel"].count() == 2


def test_a_panel_recovers_from_a_dropped_connection_and_a_removed_cache(train, serve, visit):
    train([{"length": 4}, {"length": 5}])
    viewer = visit(serve())
    viewer.wait_for_videos(1)
    shutil.rmtree("cache")
    viewer.page.route("**/videos/*", lambda route: route.abort())
    viewer["#rows tr"].first.click()
    expect(viewer["#connection"]).to_contain_text("keeps trying")
    wait_until(lambda: viewer.page.evaluate("0") or viewer.errors)
    shutil.rmtree("cache")
    viewer.page.unroute("**/videos/*")
    viewer.wait_for_videos(1)
    viewer.wait_at(4)
    expect(viewer["#connection"]).to_be_hidden()
    assert all("Failed to load resource" in each for each in viewer.errors)
    viewer.errors.clear()


def test_two_episodes_of_one_step_are_saved_under_two_names(begin, serve, visit):
    training = begin(name="ppo")
    for _ in range(2):
        training._step = 100
        training.play(1)
    training.finish()
    viewer = visit(serve())
    names = set()
    for row in viewer["#rows tr"].all():
        row.click()
        viewer.wait_for_videos(1)
        with viewer.page.expect_download() as started:
            viewer.button("Video").click()
        names.add(started.value.suggested_filename)
    assert len(names) == 2
    assert all(name.startswith("ppo_Walk-v0_step_100_") for name in names)
