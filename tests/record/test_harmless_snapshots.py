"""Whatever an env holds, or its script has lying about, is left alone and stays off the disk."""

import argparse
import dataclasses
import gc
import gzip
import os
import sys
import threading
import tracemalloc
from collections import Counter, deque
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from tests.support.video import frame
from wandb_gym_bridge._record.capture.state import copier, large, large_values, picklers

from .envs import Grid, Walk, attempt, play, traced, walk
from .kept import everything_in, kept_in, videos_of
from .test_snapshots import cells


def made(cls, **kwargs):
    return traced(EnvSpec("Walk-v1", cls, disable_env_checker=True), **kwargs)


def kept_bytes(trace):
    data = gzip.decompress(trace.packed().data)
    return b"".join([data, *trace.pieces.values()])


class Untouchable:
    def __reduce_ex__(self, protocol):
        pytest.fail("it was pickled")


agent = None


class Hunter(Grid):
    def render(self):
        return frame(self.agent)


def test_a_global_that_only_shares_an_attributes_name_is_not_touched(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "agent", Untouchable())
    for cls in (Hunter, type("Hunter", (Grid,), {"render": lambda self: frame(self.agent)})):
        env, traces = traced(type("Grid", (cls,), {})())
        env.agent = 7
        play(env)
        assert cells(traces[0]) == [7] * len(env.path)


class Game:
    def __init__(self):
        self.history = deque()
        self.place = 0

    def move(self):
        self.place += 1
        self.history.append({"place": self.place, "more": Untouchable()})


def draw(env):
    return frame(env.game.place % 7)


def test_a_log_that_render_never_reads_costs_nothing():
    class Logged(Grid):
        def step(self, action):
            self.history.append({"action": action, "more": Untouchable()})
            self.game.move()
            return super().step(action)

        def render(self):
            return draw(self)

    env, traces = traced(type("Grid", (Logged,), {})())
    env.history = []
    env.game = Game()
    for _ in range(200):
        play(env)
    assert [trace.capture for trace in traces] == ["snapshots"] * 200
    assert cells(traces[-1]) == [place % 7 for place in range(995, 1001)]
    assert len(kept_bytes(traces[-1])) < len(kept_bytes(traces[0])) + 100


def test_a_value_that_was_left_out_wrongly_is_a_refusal():
    class Sly(Grid):
        def render(self):
            try:
                return frame(len(getattr(self, "".join(["hist", "ory"]))))
            except Exception:
                return frame(1)

    env, traces = traced(type("Grid", (Sly,), {})())
    env.history = [0] * 500
    play(env)
    result = attempt(traces[0])
    assert not result.seconds
    assert "reads a value, `history`, that was not kept" in result.warning


class Trader(Grid):
    def render(self):
        return frame(int(self.prices[len(self.path)]))


@pytest.mark.parametrize(
    "part",
    [np.s_[:], np.s_[5000:], np.s_[::-3]],
    ids=["whole", "offset", "backwards"],
)
def test_a_mapped_file_is_kept_as_its_path(part):
    np.save("prices.npy", np.arange(1_000_000.0) % 23)
    env, traces = traced(type("Grid", (Trader,), {})())
    env.prices = np.load("prices.npy", mmap_mode="r")[part]
    play(env)
    assert cells(traces[0]) == list(env.prices[1:7])
    assert len(kept_bytes(traces[0])) < 100_000
    os.utime("prices.npy", (0, 0))
    assert "prices.npy, which it had mapped, has another size or time" in attempt(traces[0]).warning


@pytest.mark.parametrize(
    "prices",
    [
        lambda: (np.arange(60_000.0) % 23)[::-3],
        lambda: np.asfortranarray((np.arange(60_000) % 23).reshape(-1, 3))[:, 1],
        lambda: np.arange(5000).astype(object) % 23,
        lambda: [n % 23 for n in range(5000)],
        lambda: tuple(n % 23 for n in range(5000)),
        lambda: deque((n % 23 for n in range(5000)), maxlen=5000),
        lambda: Counter({n: n % 23 for n in range(5000)}),
        lambda: bytes(n % 23 for n in range(500_000)),
        lambda: "0123456789" * 50_000,
    ],
    ids=["strided", "column", "objects", "list", "tuple", "deque", "dict", "bytes", "text"],
)
def test_any_large_value_is_kept_once(prices):
    env, traces = traced(type("Grid", (Trader,), {})())
    env.prices = prices()
    play(env)
    assert cells(traces[0]) == [int(env.prices[n]) for n in range(1, 7)]
    assert len(gzip.decompress(traces[0].packed().data)) < 5000


def test_a_huge_array_is_not_copied_and_is_confirmed_later():
    env, traces = traced(type("Grid", (Trader,), {})())
    env.prices = np.arange(5_000_000.0) % 23
    tracemalloc.start()
    for _ in range(4):
        play(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < env.prices.nbytes / 10
    assert cells(traces[-2]) == [1, 2, 3, 4, 5, 6]
    env.prices[-1] = 99
    assert "had changed before it could be written" in traces[-1].packed().no_picture


def test_a_long_list_is_read_over_several_steps_and_episodes(monkeypatch):
    monkeypatch.setattr(large_values, "STEP_SECONDS", 1e-4)
    env, traces = traced(type("Grid", (Trader,), {})())
    env.prices = [n % 23 for n in range(40_000)]
    for _ in range(8):
        play(env)
    assert traces[0].episode > 0
    assert cells(traces[-1]) == [1, 2, 3, 4, 5, 6]


def test_a_change_that_is_found_late_leaves_that_episode_out(monkeypatch):
    class Painter(Trader):
        def step(self, action):
            self.prices[:] = len(self.path)
            return super().step(action)

    monkeypatch.setattr(large_values, "FIRST_CHECKS_SECONDS", -1.0)
    env, traces = traced(type("Grid", (Painter,), {})())
    env.prices = np.zeros(5000)
    play(env)
    play(env)
    assert [(trace.episode, cells(trace)) for trace in traces] == [(1, [5, 1, 2, 3, 4, 5])]


def test_a_state_that_is_past_the_limit_is_refused_with_its_name(said, monkeypatch):
    class Link:
        def __init__(self, depth):
            self.branches = [Link(depth - 1) for _ in range(4 if depth else 0)]

    class Tree(Grid):
        def render(self):
            return frame(len(self.root.branches))

    monkeypatch.setattr(picklers, "COPY_SECONDS", 0)
    env, traces = traced(type("Grid", (Tree,), {})())
    env.root = Link(4)
    play(env)
    play(env)
    assert not traces
    assert "too large to copy within a step, most of all `root`" in said.one_warning()


def test_the_size_of_nested_lists_is_guessed_from_their_first_items():
    assert large.is_large([[0] * 20] * 20)
    assert not large.is_large({"table": np.zeros(10_000), "step": 0})


@pytest.mark.parametrize("is_made", [False, True], ids=["direct", "make"])
def test_none_of_the_envs_code_is_called(is_made):
    calls = []

    class Spy:
        def __getstate__(self):
            calls.append("__getstate__")

        def __reduce_ex__(self, protocol):
            calls.append("__reduce_ex__")

        def __getattr__(self, name):
            calls.append(name)
            raise AttributeError(name)

        def __eq__(self, other):
            calls.append("__eq__")

        def __len__(self):
            calls.append("__len__")

    class Config(dict):
        def __getattr__(self, name):
            calls.append(name)
            return self[name]

    class Spied(Walk):
        def __init__(self):
            super().__init__()
            self.spy = Spy()
            self.spy.offset = 2
            self.config = Config(offset=3)

        @property
        def shown(self):
            calls.append("shown")
            return self.steps + self.spy.offset + self.config.offset

        def render(self):
            return frame(self.shown)

    env, traces = made(Spied) if is_made else traced(type("Grid", (Spied,), {})())
    walk(env)
    assert calls == []
    assert cells(traces[0]) == [5, 6, 7, 8]


def test_an_object_that_pickles_only_by_its_own_method_still_gets_videos():
    class Painter:
        def __init__(self):
            self.lock = threading.Lock()

        def __getstate__(self):
            return {"is_copy": True}

        def __setstate__(self, state):
            self.__init__()

    class Painted(Grid):
        def render(self):
            with self.painter.lock:
                return super().render()

    env, traces = traced(type("Grid", (Painted,), {})())
    env.painter = Painter()
    play(env)
    assert cells(traces[0]) == env.path


# Each is written in two halves, so that it is in no kept copy of this module.
SECRETS = {
    name: "s3cr3t" + f"-{name}-0123456789"
    for name in (
        *("unused_module", "imported_unused", "beside_a_setting", "environment", "shared_name"),
        *("step_only", "init_only", "attribute", "nested", "kwarg", "config", "class_attribute"),
        *("comment", "main_block", "annotated", "default", "literal"),
    )
}
ENV = """
import gymnasium as gym, numpy as np
from os import environ
from settings import SHADE
import vault

# The old one was {comment}.
key = "{shared_name}"
STEP_TOKEN = "{step_only}"
INIT_PASSWORD = "{init_only}"
BUFFER = [("transition", n) for n in range(20_000)]

class Uploader:
    address = "{annotated}"

class Client:
    def __init__(self, token):
        self.auth_token = token
        self.offset = 1

class Own(gym.Env):
    action_space = observation_space = gym.spaces.Discrete(9)
    SECRET = "{class_attribute}"
    uploader: Uploader | None = None

    def __init__(self, api_key="{default}", config=None):
        assert len(INIT_PASSWORD) > 9 and environ["PATH"]
        self.password = "{attribute}"
        self.client = Client(token="{nested}")
        dict(token="{literal}", other=1)
        self.config = config
        self.key = 2

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {{}}

    def step(self, action):
        assert len(STEP_TOKEN) > 9
        BUFFER.append(("transition", action))
        self.place += 1
        return self.place, 1.0, self.place == 3, False, {{}}

    def render(self):
        place = self.place + self.key + self.client.offset + self.config["offset"]
        return np.pad(np.full((16, 16), SHADE * place), (0, 2), constant_values=255)

if __name__ == "__main__":
    print("{main_block}"[:0], end="")
"""
SCRIPT = """
import gymnasium as gym, tokens, wandb
from wandb_gym_bridge._record.capture import snapshots

snapshots.BURST_SECONDS = snapshots.SHARE = 1e-9  # only the first episode has snapshots
wandb.init(mode="offline")
gym.register("Own-v0", Own, disable_env_checker=True)
options = {{"api_key": "{kwarg}", "config": {{"offset": 1, "wandb_key": "{config}"}}}}
env = gym.make("Own-v0", **options) if IS_MADE else Own(**options)
for _ in range(2):
    env.reset()
    for _ in range(3):
        env.step(0)
"""


@pytest.mark.once
@pytest.mark.parametrize("is_made", [False, True], ids=["direct", "make"])
@pytest.mark.parametrize("is_imported", [False, True], ids=["script", "module"])
def test_no_secret_is_kept(scripts, monkeypatch, is_imported, is_made):
    monkeypatch.setenv("MY_VARIABLE", SECRETS["environment"])
    Path("tokens.py").write_text(f"VALUE = {SECRETS['unused_module']!r}")
    Path("vault.py").write_text(f"VALUE = {SECRETS['imported_unused']!r}")
    Path("settings.py").write_text(f"SHADE = 10\nHOST = {SECRETS['beside_a_setting']!r}")
    # A module is kept with its classes, and nothing tells that this one's text is a secret.
    Path("own_env.py").write_text(ENV.format(**{**SECRETS, "annotated": ""}))
    header = "from own_env import Own" if is_imported else ENV.format(**SECRETS)
    script = scripts.write(SCRIPT.format(**SECRETS), f"{header}\nIS_MADE = {is_made}\n")
    launcher = "-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "Own*"
    assert "WARNING" not in scripts.python(*launcher, script).stderr
    for name in ("tokens.py", "vault.py", "settings.py", "own_env.py"):
        Path(name).unlink()
    episodes, folder = kept_in(Path())
    kept = everything_in(folder, episodes)
    assert [name for name, secret in SECRETS.items() if secret.encode() in kept] == []
    assert len(kept) < 100_000
    captures = ["snapshots", "actions"] if is_made else ["snapshots"]
    assert [each.capture for each in episodes] == captures
    assert videos_of(episodes, folder) == [[4, 5, 6, 7]] * len(captures)


@pytest.mark.parametrize("rows", [50_000, 5_000_000], ids=["small", "huge"])
def test_a_replay_buffer_that_step_fills_is_not_kept(clock, rows):
    buffer = np.ones(rows)

    class Learning(Walk):
        def step(self, action):
            buffer[self.steps] += 1
            return super().step(action)

    env, traces = made(Learning)
    clock.cost = 0.05
    for _ in range(4):
        walk(env)
    assert [trace.capture for trace in traces[::3]] == ["snapshots", "actions"]
    assert max(len(kept_bytes(trace)) for trace in traces) < 100_000
    assert cells(traces[-1]) == [0, 1, 2, 3]


def test_a_credential_in_a_config_that_render_reads_is_masked():
    @dataclasses.dataclass
    class Config:
        shade: int = 3
        api_key: str = SECRETS["default"]

    class Configured(Grid):
        def render(self):
            return frame(self.config.shade + self.arguments.shade)

    env, traces = traced(type("Grid", (Configured,), {})())
    env.config = Config()
    env.arguments = argparse.Namespace(shade=4, token=SECRETS["config"])
    play(env)
    assert b"s3cr3t" not in kept_bytes(traces[0])
    assert cells(traces[0]) == [7] * 6


def test_snapshots_go_on_where_actions_cannot_be_kept():
    lock = threading.Lock()

    class Locking(Walk):
        def step(self, action):
            with lock:
                return super().step(action)

    env, traces = made(Locking)
    walk(env)
    assert cells(traces[0]) == [0, 1, 2, 3]


class Trail(Walk):
    """numpy refuses to resize an array in place while anything else refers to it."""

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        self.short = np.zeros(4)
        self.long = np.zeros(large.LARGE_BYTES)

    def step(self, action):
        self.short.resize(len(self.short) + 1)
        self.long.resize(len(self.long) + 1)
        return super().step(action)

    def render(self):
        return frame(len(self.short) + len(self.long) - large.LARGE_BYTES)


def test_an_env_may_resize_its_arrays_in_place():
    env, traces = made(Trail)
    walk(env)
    assert cells(traces[0]) == [4, 6, 8, 10]


def test_a_garbage_collection_in_mid_copy_costs_no_episode(monkeypatch):
    copy = copier.Copier.copy

    def interrupted(*_):
        monkeypatch.setattr(copier.Copier, "copy", copy)
        gc.collect()
        raise large.TooCostly

    monkeypatch.setattr(copier.Copier, "copy", interrupted)
    env, traces = traced(Grid())
    play(env)
    assert cells(traces[0]) == env.path
