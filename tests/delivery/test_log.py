"""The script's `log` is its own: what it accepts, what it stores, and how long it takes."""

import collections
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import wandb
from hypothesis import given, settings
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._delivery import session
from wandb_gym_bridge._delivery.thread import DeliveryThread
from wandb_gym_bridge._media import ffmpeg

from ..conftest import is_installed
from ..support.clips import caught_up, deliver, placed
from ..support.scripts import wait_until
from ..support.server import is_video
from ..support.video import mp4

VALUES = [1, 2.5, float("nan"), None, "text", [1, 2], {"a": 1}, np.array([5]), np.array([1, 2])]
VALUES += [np.float32(3), np.array(4.5), True, object()]
STEPS = [None] * 6 + ["next"] * 6 + ["back", "far", "numpy", -1, 1.0, "7", 2**70, np.array([1, 2])]
odd_calls = st.fixed_dictionaries(
    {
        "values": st.dictionaries(
            st.sampled_from(["a", "b", "global_step", "global_step", "_step", "", 5]),
            st.sampled_from(VALUES),
            max_size=2,
        ),
        "timestamp": st.sampled_from([None, None, 5, 7.5]),
        "kind": st.sampled_from([dict] * 4 + [collections.UserDict, types.MappingProxyType, list]),
        "step": st.sampled_from(STEPS),
        "commit": st.sampled_from([None, None, True, True, False, 1, "yes"]),
        "has_clip": st.booleans(),
    }
)


def outcome(runs, calls, clip, **options):
    """The error of each call, the history and the summary."""
    run, errors, position = runs.init(**options), [], 0
    for call in [*calls, dict(calls[0], values={"a": 0}, kind=dict, step="far", commit=None)]:
        if call["has_clip"]:
            clip()
        data = call["values"] | ({"_timestamp": call["timestamp"]} if call["timestamp"] else {})
        position += 50 if call["step"] is STEPS[-7] else 1
        named = {"next": position, "far": position, "back": 0, "numpy": np.int64(position)}
        step = named.get(call["step"], "7") if isinstance(call["step"], str) else call["step"]
        try:
            errors.append(run.log(call["kind"](data), step, call["commit"]))
        except Exception as error:
            errors.append(repr(error))
    stored = runs.finish(run)

    def plain(row):
        is_clock = row.get("_timestamp", 0) > 100
        ignored = {"_runtime", "_wandb", *["_timestamp"] * is_clock}
        return repr(sorted((k, v) for k, v in row.items() if k not in ignored and not is_video(v)))

    rows = [row for row in stored.rows if any(k[:1] != "_" and not is_video(row[k]) for k in row)]
    return (errors, list(map(plain, rows)), plain(stored.summary)), stored


@settings(max_examples=12 if is_installed("wandb>=0.27") else 3)
@given(calls=st.lists(odd_calls, min_size=15, max_size=30), is_monitored=st.sampled_from([1, 1, 0]))
def test_odd_calls_give_the_same_errors_history_and_summary(runs, calls, is_monitored):
    wandb_gym_bridge.uninstall()
    expected, _ = outcome(runs, calls, lambda: None, monitor_gym=False)
    wandb_gym_bridge.install()
    sent = []
    clip = (lambda: sent.append(deliver(len(sent)))) if is_monitored else lambda: None
    found, stored = outcome(runs, calls, clip, monitor_gym=bool(is_monitored))
    assert found == expected
    assert stored.names == [path.name for path in sent]


@pytest.mark.once
@pytest.mark.needs("torch")
@pytest.mark.parametrize("is_monitored", [True, False])
def test_a_global_step_that_is_an_array_or_a_tensor(runs, is_monitored):
    import torch

    run = runs.init(monitor_gym=is_monitored)
    for value in (np.array([5]), torch.tensor(6.5), torch.tensor([7.0])):
        run.log({"global_step": value})
    assert len(runs.finish(run).rows) == 3


@pytest.mark.parametrize("step", [None, 3])
@pytest.mark.parametrize("commit", [None, False, True])
def test_the_scripts_timestamp_stays(runs, run, step, commit):
    deliver(0)
    run.log({"a": 1, "_timestamp": 5}, step, commit)
    deliver(1)
    stored = runs.finish(run)
    assert {row["_timestamp"] for row in (*stored.rows, stored.summary)} == {5}
    assert stored.names == ["0.mp4", "1.mp4"]


def test_a_clips_row_does_not_move_the_axis_of_later_rows(runs):
    run = runs.init(settings={"mode": "shared"})
    run.define_metric("*", step_metric="global_step")
    run.log({"global_step": 400, "loss": 2})
    deliver(0, global_step=300)
    run.log({"loss": 1})
    stored = runs.finish(run)
    assert [row["global_step"] for row in stored.rows if "loss" in row] == [400, 400]
    assert stored.summary["global_step"] == 400
    assert "training step 300" in stored.videos[0].caption


def test_a_late_clip_leaves_the_summarys_global_step(runs, run):
    """It came from TensorBoard, or from an earlier job."""
    run.summary["global_step"] = 1000
    deliver(0, global_step=24)
    stored = runs.finish(run)
    assert (stored.summary["global_step"], stored.videos[0].row["global_step"]) == (1000, 24)


def test_clips_join_rows_after_a_call_that_wandb_discarded(runs, run):
    run.log({"n": 0}, step=5)
    run.log({"n": 1}, step=2, commit=True)
    for step in (5, 6):
        deliver(step)
        run.log({"n": step}, step=step, commit=True)
    assert placed(runs.finish(run)) == [(5, "videos", 5), (6, "videos", 6)]


@pytest.mark.needs("tensorboard")
def test_a_row_of_wandbs_tensorboard_sync_holds_no_clip_back(runs):
    from tensorboard.compat.proto.summary_pb2 import Summary
    from wandb.integration import tensorboard

    run = runs.init(sync_tensorboard=True)
    tensorboard.reset_state()
    tensorboard._log(Summary(value=[Summary.Value(tag="loss", simple_value=1)]), step=1)
    deliver(0)
    deliver(1)
    tensorboard._log(Summary(value=[Summary.Value(tag="loss", simple_value=2)]), step=2)
    stored = runs.finish(run)
    assert [(upload.key, "loss" in upload.row) for upload in stored.videos] == [
        ("videos", False)
    ] * 2
    assert [row["loss"] for row in stored.rows if "loss" in row] == [1, 2]


@pytest.mark.once
@pytest.mark.parametrize("is_monitored", [True, False])
def test_with_nothing_waiting_log_stays_on_its_thread(runs, mocker, is_monitored):
    run = runs.init(monitor_gym=is_monitored)
    wandb_gym_bridge.log_video(np.zeros((2, 16, 16, 3), np.uint8))
    run.log({"n": 0})
    caught_up()
    handed_over = [mocker.spy(DeliveryThread, name) for name in ("ask", "tell", "wake")]
    for step in range(1, 200):
        run.log({"n": step}, step=step if step % 2 else None)
        run.summary["best"] = step
    assert [spy.call_count for spy in handed_over] == [0, 0, 0]
    assert len(runs.finish(run).videos) == 1


@pytest.mark.once
def test_log_does_not_wait_for_a_backlog_which_joins_a_later_row(runs, run, monkeypatch, mocker):
    """ffmpeg goes on only once the calls have returned."""
    script = Path("ffmpeg").absolute()
    gate = f'while [ ! -e "{script}.go" ]; do sleep 0.05; done'
    script.write_text(f'#!/bin/sh\n{gate}\nexec "{ffmpeg.path()}" "$@"\n')
    script.chmod(0o700)
    monkeypatch.setenv("FFMPEG_BINARY", str(script))
    for number in range(3):
        Path(f"{number}.mp4").write_bytes(mp4(number, options=()))
        wandb_gym_bridge.log_video(f"{number}.mp4")
    waits = mocker.spy(session.Session, "catch_up")
    for step in range(3):
        run.log({"n": step}, step=step, commit=True)
    assert [call.args[1] for call in waits.call_args_list] == [session.CLIP_SECONDS]
    assert session.CLIP_SECONDS + 2 * session.TURN_SECONDS < 2
    Path(f"{script}.go").touch()
    caught_up()
    run.log({"n": 3}, step=3)
    assert [(step, number) for step, _, number in placed(runs.finish(run))] == [
        (3, number) for number in range(3)
    ]


@pytest.mark.once
def test_log_returns_while_delivery_hangs(runs, run, mocker):
    hung, go = threading.Event(), threading.Event()
    original = wandb.Video.bind_to_run

    def bind(*args, **kwargs):
        hung.set()
        go.wait(200)
        original(*args, **kwargs)

    mocker.patch.object(wandb.Video, "bind_to_run", bind)
    Path("0.mp4").write_bytes(mp4())
    wandb_gym_bridge.log_video("0.mp4")
    wait_until(hung.is_set)
    run.log({"n": 0}, step=0, commit=True)
    go.set()
    caught_up()
    run.log({"n": 1}, step=1)
    stored = runs.finish(run)
    assert stored.metrics == [(0, {"n": 0}), (1, {"n": 1})]
    assert placed(stored) == [(1, "videos", 0)]
