"""The curves and the table."""

import io
import itertools
import re

import pytest
from PIL import Image

from ..support.kept import NAN, ODD, backdate, own_env
from .weeks import write_week

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.once, pytest.mark.needs("playwright")]


def test_runs_phases_and_jobs_each_have_their_line_and_name(train, serve, visit):
    config = {"lr": 0.1, "net": {"width": 64}, "seed": 1}
    backdate(train([1, 2, 3], "one", name="ppo-seed1", config=config), "one")
    train([5, 6], "one", name="ppo-seed1", config=config, first_step=200)  # from a checkpoint
    config = {"lr": 0.1, "net": {"width": 32}, "seed": 2}
    train([2, 2], "two", name="ppo-seed2", config=config, evaluations=[9])
    viewer = visit(serve("ppo-seed1", "ppo-seed2"))
    assert viewer["#runs button"].all_text_contents() == [
        "ppo-seed1seed=1, net.width=64",
        "ppo-seed2seed=2, net.width=32",
    ]
    assert viewer.lines() == {
        "ppo-seed1, job 1": [(100, 3), (200, 6), (300, 9)],
        "ppo-seed1, job 2": [(200, 15), (300, 18)],
        "ppo-seed2": [(100, 6), (200, 6)],
        "ppo-seed2, evaluation": [(300, 27)],
    }
    viewer["#phase"].select_option("eval")
    assert (list(viewer.lines()), viewer.column("Return")) == (["ppo-seed2, evaluation"], ["27"])
    viewer["#phase"].select_option("")
    viewer["#run-0"].click()
    assert set(viewer.column("Run")) == {"ppo-seed2"}


def test_a_click_plays_that_episode_and_the_table_follows_the_zoom(train, serve, visit):
    train([1, 5, -2, 4, 3])
    viewer = visit(serve())
    assert re.search("step 300.*-6", viewer.point_at(300, -6))
    assert re.search("step 200.*15", viewer.point_at(200, 15.5))  # at the chart's very top
    viewer.click_curve(305, -5)
    expect(viewer["figcaption"]).to_contain_text("training step 300return -6, 3 steps")
    viewer.page.mouse.move(*viewer.place(150, 5))
    viewer.page.mouse.down()
    viewer.page.mouse.move(*viewer.place(450, 5), steps=5)
    viewer.page.mouse.up()
    expect(viewer["#rows tr"]).to_have_count(3)
    assert viewer.column("Step") == ["200", "300", "400"]
    for order in (["-6", "12", "15"], ["15", "12", "-6"]):
        viewer["th"].get_by_text("Return").click()
        assert viewer.column("Return") == order
    viewer.button("All").click()
    assert len(viewer.column("Step")) == 5
    assert Image.open(io.BytesIO(viewer.download("Save PNG"))).size == (2000, 1120)


def test_terms_and_endings_have_curves_and_a_failure_stands_out(train, serve, visit):
    def episode(forward, **more):
        return {"pay": forward - 1, "info": {"forward": forward, "effort": -1.0, **more}}

    train([episode(3.0, is_success=False), {**episode(2.0), **NAN}, episode(5.0, is_success=True)])
    viewer = visit(serve())
    assert viewer.lines() == {"abc": [(100, 6), (300, 12)]}  # the failure's part is in no mean
    assert viewer["#metrics button > span"].all_text_contents() == [
        *("Return", "Length", "Success", "All terms", "Term: forward", "Term: effort"),
        *("All endings", "Ending: terminated", "Ending: failure", "Ending: success"),
    ]
    viewer.button("Term: forward").first.click()
    assert viewer.lines() == {"abc": [(100, 9), (300, 15)]}
    viewer.button("Ending: failure").click()
    assert viewer.lines() == {"abc": [(100, 0), (200, 1), (300, 0)]}
    assert viewer.page.evaluate("chart.data.find((each) => each.name === 'failure').x") == [200]
    viewer["#ending"].select_option("failure")
    assert viewer.column("Ending") == ["✕ infinity in the reward"]
    viewer.button("✕ infinity in the reward: abc, training step 200").click()
    expect(viewer["figcaption"]).to_contain_text("then infinity in the reward")


def test_names_stay_text_on_the_page_and_in_a_spreadsheet(train, serve, visit):
    episode = {"pay": -3, "info": {ODD: -5.0, "other": 2.0}}
    train([episode, episode], env=own_env(ODD), name=ODD)
    viewer = visit(serve())
    viewer.wait_for_videos(1)
    assert ODD in viewer.point_at(100, -9)
    assert viewer["#curve-title"].text_content() == f"{ODD}: Return"
    assert viewer["b"].count() == 0
    row = viewer.csv("Save CSV")[0]
    assert (row["run_name"], row["env"]) == (f"'{ODD}", f"'{ODD}")
    assert (row["return"], row[f"terms/{ODD}"]) == ("-9", "-15")


def test_the_keyboard_alone_reaches_every_episode(train, serve, visit):
    train([{"length": 4, "pay": pay} for pay in range(22)])
    viewer = visit(serve())
    viewer.wait_at(4)
    reached = set()

    def tab_to(key, name):
        for _ in range(200):
            viewer.page.keyboard.press(key)
            focused = viewer.page.evaluate("document.activeElement.ariaLabel ?? ''")
            reached.update(re.findall(r"^Play abc, training step (\d+)", focused))
            if viewer.page.evaluate("document.activeElement.id") == name or name in focused:
                return viewer.page.keyboard.press("Enter")
        raise AssertionError(f"{name} cannot be reached")

    tab_to("Tab", "next-page")
    tab_to("Shift+Tab", "Play abc, training step 2100")
    assert len(reached) == 22
    expect(viewer["figcaption"]).to_contain_text("training step 2100")
    viewer.wait_at(4)
    viewer.page.keyboard.press("ArrowLeft")
    viewer.wait_at(3)
    viewer.assert_frames([3])
    assert viewer.readouts("reward") == ["20"]


@pytest.fixture(scope="module")
def weeks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weeks")
    return [str(write_week(folder, seed, stretches=900)) for seed in range(4)]


@pytest.mark.parametrize(
    ("width", "height", "scheme"), [(360, 740, "light"), (740, 360, "dark"), (1280, 720, "dark")]
)
def test_four_long_runs_are_readable(weeks, serve, visit, width, height, scheme):
    viewer = visit(serve(*weeks), width=width, height=height, color_scheme=scheme)
    expect(viewer[".problem"]).to_have_count(4)
    overflowing = """[document.documentElement, ...document.querySelectorAll(".card")]
        .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.id)"""
    assert viewer.page.evaluate(overflowing) == []
    labels = [label.bounding_box() for label in viewer["#chart .xtick text"].all()]
    assert len(labels) >= 3
    assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(labels))
    # Dots are few, and lie under the means.
    assert viewer["#chart .point"].count() < width / 2
    kinds = viewer.page.evaluate("chart.data.map((each) => each.mode)")
    assert kinds[4:12] == ["markers"] * 4 + ["lines"] * 4
    paper = viewer.page.evaluate("chart.layout.paper_bgcolor")
    assert (paper == "#ffffff") == (scheme == "light")


def test_all_workers_episodes_make_one_line(serve, visit, tmp_path):
    viewer = visit(serve(str(write_week(tmp_path, 0, stretches=5, workers=3))))
    assert list(viewer.lines()) == ["ppo-seed0"]
    counts = viewer.page.evaluate(
        "curvesOf('return', shownSteps(), 9)[0].means.map((m) => m.count)"
    )
    assert sum(counts) == 5 * 3 * 6


def test_one_chart_has_all_terms_and_one_all_endings(train, serve, visit):
    def episode(forward, why):
        return {"pay": forward - 1, "info": {"forward": forward, "effort": -1.0, **why}}

    train([episode(3.0, {}), episode(5.0, {}), episode(2.0, {"is_success": True})])
    viewer = visit(serve())
    viewer.button("All terms").click()
    assert viewer.lines() == {
        "forward: abc": [(100, 9), (200, 15), (300, 6)],
        "effort: abc": [(100, -3), (200, -3), (300, -3)],
    }
    expect(viewer["#legend > span"]).to_have_text(["forward", "effort"])
    expect(viewer.button("Term: forward").first).to_contain_text("6 to 15")
    viewer.button("All endings").click()
    assert viewer.lines()["success: abc"] == [(100, 0), (200, 0), (300, 1)]
    expect(viewer["#summary"]).to_contain_text("33.3% success, terminated 66.7%, success 33.3%")


def test_the_table_has_every_episode_and_can_leave_out_those_with_no_picture(
    serve, visit, tmp_path
):
    viewer = visit(serve(str(write_week(tmp_path, 0, stretches=400))))
    expect(viewer["#table-title"]).to_have_text("2,400 episodes")
    returns = sorted(float(row["return"]) for row in viewer.csv("Save CSV"))
    viewer["th"].get_by_text("Return").click()
    viewer.button("Next").click()
    assert list(map(float, viewer.column("Return"))) == pytest.approx(returns[20:40], rel=1e-5)
    viewer["#pictures-only"].check()
    expect(viewer["#table-title"]).to_have_text("0 episodes")


def test_steps_are_typed_as_for_render_and_a_start_needs_no_end(train, serve, visit):
    train([1, 2, 3], first_step=9900)
    viewer = visit(serve())
    viewer.zoom("10k", "20k")
    assert viewer.column("Step") == ["10,000", "10,100"]
    viewer.zoom("15k", "")
    low, high = viewer.page.evaluate("chart.layout.xaxis.range")
    assert low < 15_000 < high
    viewer.zoom("late", "")
    assert "such as 45000" in viewer["#from"].evaluate("(input) => input.validationMessage")


def test_a_reload_keeps_the_view_and_back_gives_the_one_before(train, serve, visit):
    train(range(22))
    viewer = visit(serve())
    viewer.button("Close").click()
    for address in ("sort=Return", "isDescending"):
        viewer["th"].get_by_text("Return").click()
        viewer.page.wait_for_url(re.compile(address))
    viewer.button("Next").click()
    viewer.page.wait_for_url(re.compile("page=1"))
    viewer.page.reload()
    expect(viewer["#rows tr"]).to_have_count(2)
    assert (viewer.column("Return"), viewer[".panel"].count()) == (["3", "0"], 0)
    viewer.page.go_back()
    expect(viewer["#rows tr"]).to_have_count(20)
    assert viewer.column("Return")[:2] == ["0", "3"]


def test_a_failure_opens_whatever_the_filters_and_its_csv_has_the_cause(train, serve, visit):
    train([1, 2, NAN])
    viewer = visit(serve())
    viewer["#ending"].select_option("terminated")
    viewer.zoom("100", "200")
    viewer["#failure-0"].click()
    assert viewer.column("Ending") == ["✕ infinity in the reward"]
    assert viewer.page.evaluate("chart.data.find((each) => each.name === 'failure').x") == [300]
    assert viewer.csv("Save CSV")[0]["failure"] == "infinity in the reward"
    viewer.wait_at(3)  # the step that failed
    assert (viewer.readouts("reward"), viewer.readouts("action 0")) == (["-Infinity"], ["1"])


def test_an_evaluation_has_its_own_episodes_and_its_line_stays_inside_a_narrow_zoom(
    begin, serve, visit
):
    training = begin()
    for step, pay in ((10_000, 1), (20_000, 5), (1_000_000, 9)):
        training._step = step
        training.evaluate(pay)
    training.finish()
    viewer = visit(serve())
    assert viewer.lines() == {"abc, evaluation": [(10_000, 3), (20_000, 15), (1_000_000, 27)]}
    viewer.zoom("20k", "20k")
    assert [step for step, _ in viewer.lines()["abc, evaluation"]] == [19_999, 20_000, 20_001]


@pytest.mark.parametrize("width", [1280, 1536])
def test_the_table_fits_beside_the_player_with_a_terms_column(weeks, serve, visit, width):
    viewer = visit(serve(weeks[0]), width=width)
    viewer.button("Term: survive").click()
    table, card = viewer["table"].bounding_box(), viewer["#episodes"].bounding_box()
    assert table["x"] + table["width"] <= card["x"] + card["width"]


def test_on_a_phone_a_swipe_over_the_chart_scrolls(train, serve, visit):
    train([1, 5, 2])
    viewer = visit(serve(), width=360, height=640, has_touch=True, is_mobile=True)
    x, y = viewer.place(200, 10)
    touch = viewer.page.context.new_cdp_session(viewer.page)
    for kind, offset in (("touchStart", 0), *(("touchMove", 20 * n) for n in range(1, 6))):
        points = [{"x": x, "y": y - offset}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    viewer.page.wait_for_function("() => scrollY > 0")
    expect(viewer["figcaption"]).to_contain_text("training step 300")
    assert viewer["#from"].input_value() == ""
