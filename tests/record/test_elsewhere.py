"""One's own env, rendered by someone else, in another place, or with other versions."""

import dataclasses
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from wandb_gym_bridge._record import trust
from wandb_gym_bridge._record.draw import main
from wandb_gym_bridge._record.draw.request import Look, RenderRequest

from .envs import Grid, Walk, attempt, play, trace_of, traced, walk
from .kept import kept_in, videos_of
from .test_harmless_snapshots import made


def attempted(episode, pieces, **options):
    return main.attempt(
        RenderRequest(episode, pieces, **options), Path("video.mp4").absolute(), Look()
    )


class Trap:
    def __reduce__(self):
        return Path("sprung").absolute().touch, ()


@pytest.mark.parametrize("claim", [{}, {"runs_code": False}, {"format": 1}, {"capture": "poses"}])
def test_nothing_of_an_unsigned_episode_is_acted_on(claim, tmp_path):
    trace = trace_of()
    episode = trace.packed()
    (tmp_path / "planted.py").write_text("open('sprung', 'w')")
    episode.sources = trace.store(pickle.dumps(Trap()))
    episode.piece_names += episode.sources
    episode.folders = [str(tmp_path)]
    episode.versions = {"planted": "1"}
    search_path = sys.path.copy()
    result = attempted(dataclasses.replace(episode, **claim), trace.pieces)
    assert (result.topic, result.seconds) == ("untrusted", 0)
    assert "--trust lets it run" in result.warning
    assert not Path("sprung").exists()
    assert sys.path == search_path


def test_a_signature_or_trust_lets_it_run():
    trace = trace_of()
    episode = trace.packed()
    assert attempted(episode, trace.pieces).topic == "untrusted"
    assert attempted(episode, trace.pieces, is_trusted=True).seconds
    episode.signature = trust.signature(episode, trace.pieces)
    assert attempted(episode, trace.pieces).seconds


def test_a_damaged_episode_imports_nothing_that_it_names(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("open('sprung', 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    episode = dataclasses.replace(trace_of().packed(), data=b"damaged", sources=[])
    episode.versions = {"planted": "1"}
    assert attempted(episode, {}).topic == "unreadable"
    assert not Path("sprung").exists()


def test_only_bytecode_needs_the_python_that_it_ran_with():
    env, traces = traced(type("Grid", (Grid,), {"render": lambda self: np.eye(8)})())
    play(env)
    episode = traces[0].packed()
    assert episode.versions["python"] == "{}.{}".format(*sys.version_info)
    episode.versions = {**episode.versions, "python": "3.9"}
    result = attempted(episode, traces[0].pieces, is_trusted=True)
    assert "Render it with Python 3.9" in result.warning
    assert "python" not in trace_of().packed().versions


def test_only_the_versions_that_may_matter_are_blamed():
    class Broken(Walk):
        def render(self):
            raise KeyError("colour")

    env, traces = made(Broken)
    walk(env)
    episode = traces[0].packed()
    episode.versions = {"numpy": f"{np.__version__}.1", "gymnasium": "0.1"}
    warning = attempted(episode, traces[0].pieces, is_trusted=True).warning
    assert "It ran with gymnasium 0.1 (here: " in warning
    assert "numpy" not in warning.partition("It ran with")[2]
    assert "It ran with" not in attempt(traces[0]).warning


SPRITES = """
import os, pathlib, gymnasium as gym, numpy as np

HERE = pathlib.Path(__file__).parent

class Own(gym.Env):
    def reset(self, *, seed=None, options=None):
        self.place = 0
        self.file = os.path.join(os.path.dirname(__file__), "sprite.npy")
        return 0, {}

    def step(self, action):
        self.place += 1
        return self.place, 1.0, self.place == 2, False, {}

    def render(self):
        beside = os.path.join(os.path.dirname(__file__), "sprite.npy")
        sprite = np.load(HERE / "sprite.npy") & np.load(self.file) & np.load(beside)
        return np.pad(sprite * (self.place + 1), (0, 2), constant_values=255)
"""


@pytest.mark.once
def test_a_sprite_is_found_after_the_project_has_moved_or_is_named(scripts, monkeypatch, tmp_path):
    Path("old/game").mkdir(parents=True)
    monkeypatch.chdir("old")
    Path("game/own.py").write_text(SPRITES)
    np.save("game/sprite.npy", np.full((16, 16), 10))
    Path("train.py").write_text(
        "import wandb, game.own\n"
        "wandb.init(mode='offline')\n"
        "env = game.own.Own()\n"
        "env.reset(), env.step(0), env.step(0)"
    )
    scripts.python("-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "Own", "train.py")
    monkeypatch.chdir(tmp_path)
    Path("old").rename("new")
    episodes, folder = kept_in(Path("new"))
    assert episodes[0].folders == [str(tmp_path / "old")]
    (warning,) = videos_of(episodes, folder)
    assert "sprite.npy" in warning
    assert "render from the project's folder" in warning
    monkeypatch.chdir("new")
    assert videos_of(episodes, folder) == [[1, 2, 3]]
