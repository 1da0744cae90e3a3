"""Our curves leave the run's summary, and what wandb prints of it, to the script."""

import json

import pytest

from .test_curves import Market, recording, trade  # noqa: F401

DETAILS = "episodes/terms/reward_gain", "episodes/endings/time limit"


@pytest.mark.parametrize("resume", [None, "allow"], ids=["in a row", "in no row"])
def test_terms_and_endings_are_only_in_the_history(runs, resume):
    run = runs.init(resume=resume)
    run.log({"loss": 0}, step=1, commit=True)
    trade(Market(), 2)
    stored = runs.finish(run)
    assert [key for key in sorted(stored.summary) if "episodes/" in key] == [
        "episodes/length",
        "episodes/return",
    ]
    assert resume or [stored.curve(key) for key in DETAILS] == [[6], [1]]


def test_they_keep_their_panels_and_the_scripts_axis(runs, run):
    run.define_metric("*", step_metric="frames")
    run.log({"loss": 0, "frames": 5})
    trade(Market(), 2)
    metrics = json.loads(runs.finish(run).config)["_wandb"]["value"]["m"]
    name, axis, options, hidden = "1", "5", "6", 2  # the numbers in wandb's `MetricRecord`
    ours = [each for each in metrics if each.get(name) in DETAILS]
    assert [metrics[each[axis] - 1][name] for each in ours] == ["frames", "frames"]
    assert not any(hidden in each[options] for each in ours)


def test_a_summary_that_the_script_asks_for_is_kept(runs, run):
    run.define_metric("episodes/terms/*", summary="max")
    trade(Market(), 2)
    assert runs.finish(run).summary[DETAILS[0]] == {"max": 6}


@pytest.mark.once
def test_the_scripts_own_keys_are_printed(scripts):
    code = """
        from tests.record.test_curves import Market, trade
        wandb_gym_bridge.configure(record=True, quiet=True)
        with wandb.init() as run:
            for number in range(6):
                trade(type(f"Market{number}", (Market,), {})(), 2)
            run.log({f"train/loss_{number}": 1 for number in range(10)})
    """
    history, _, summary = scripts.run(code).stderr.partition("Run summary")
    assert (history.count("train/loss_"), summary.count("train/loss_")) == (10, 10)
