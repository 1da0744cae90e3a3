import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import wandb_gym_bridge
from wandb_gym_bridge._core.clip import Clip
from wandb_gym_bridge._delivery.labels import MAX_KEY_BYTES, caption_for, key_for, safe_key

from ..support.clips import deliver
from ..support.envs import record


def test_training_and_evaluation_recorders_get_separate_keys(runs, run):
    """wandb #798."""
    record("videos")
    record("videos/run-eval")
    record("videos", name_prefix="evaluation")
    keys = sorted(upload.key for upload in runs.finish(run).videos)
    assert keys == ["eval/videos", "eval/videos", "videos"]


@pytest.mark.parametrize(
    ("folder", "is_eval"),
    [
        *((name, True) for name in ("eval", "run_EVAL", "evalVideos", "eval2", "my Evaluation")),
        *((name, False) for name in ("retrieval", "medieval", "evaluate", "eval/train")),
    ],
)
def test_eval_must_be_a_word_of_the_last_folder(folder, is_eval):
    key = key_for(Clip(f"/home/{folder}/a.mp4", prefix="a"), None)
    assert key == ("eval/videos" if is_eval else "videos")


def test_a_template_leaves_the_users_text_as_text():
    clip = Clip("/{name}/a-episode-3.mp4", prefix="a", episode=3, worker=2)
    template = "{phase}/{folder}/{prefix}-{worker}-{episode}/{name}{{}}"
    assert key_for(clip, template) == "train/{name}/a-2-3/a-episode-3{}"


@given(st.text(st.characters() | st.sampled_from("/._ "), max_size=300))
def test_any_key_becomes_a_safe_relative_path(text):
    key = safe_key(text)
    assert len(key.encode()) <= MAX_KEY_BYTES
    assert not re.search(r'[\\:*?"<>|\[\]\x00-\x1f]|^_', key)
    assert all(part and part == part.strip(" .") for part in key.split("/"))


def test_windows_device_names_and_long_keys_stay_apart():
    assert safe_key("con/NUL.x/console") == "con_/NUL_.x/console"
    assert safe_key("x" * 300 + "a") != safe_key("x" * 300 + "b")


def test_awkward_keys_and_names_reach_the_server(runs, run):
    keys = ["a*b?[c]", "x" * 300, "../../up", "视频 #1 100%", "_step", "a.b"]
    for number, key in enumerate(keys):
        wandb_gym_bridge.configure(key=key)
        deliver(number)
    wandb_gym_bridge.configure(key="{folder}")
    deliver(9, folder="not-utf8-\udcff")
    assert len({upload.key for upload in runs.finish(run).videos}) == len(keys) + 1


def test_a_caption_holds_only_what_is_known():
    assert caption_for(Clip("/v/a.mp4")) == "a.mp4"
    clip = Clip("a.mp4", 1, first_step=0, worker=0, episode_return=1234567.0)
    assert caption_for(clip) == "a.mp4, from step 0, 1 frame, worker 0, return 1234567"
