"""Our frames beside the env's own, wherever it keeps its state."""

import gzip
import itertools
import json
import pickle
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec

from tests.support.video import frame
from wandb_gym_bridge._record.storage import slice_file

from .envs import Grid, Walk, attempt, play, shown, traced, walk
from .test_snapshots import cells

# How to write a number there, and how `render` reads it.
PLACES = {
    "attribute": ("self.value = n", "self.value"),
    "array": ("self.array[0] = n", "self.array[0]"),
    "nested": ("self.part.items['n'] = n", "self.part.items['n']"),
    "deleted": ("self.key = n\n        if n % 2: del self.key", "getattr(self, 'key', 1)"),
    "class": ("Base.maze = n", "self.maze"),
    "class_list": ("self.walls[0] = n", "self.walls[0]"),
    "class_deleted": ("Base.door = n\n        if n % 2: del Base.door", "getattr(self, 'door', 1)"),
    "parts_class": ("Part.colour = n", "self.part.colour"),
    "enum": ("self.kind = list(Kind)[n % 2]", "self.kind.value"),
    "global": ("globals()['MAZE'] = n", "MAZE"),
    "global_array": ("CELLS[0] = n", "CELLS[0]"),
    "helpers_global": ("STATE['n'] = n", "helper()"),
    "other_module": ("options.LEVEL = n", "options.LEVEL"),
    "metadata": ("self.metadata['level'] = n", "self.metadata['level']"),
    "own_spec": ("self.spec = self.part\n        self.spec.n = n", "self.spec.n"),
    "packages_module": ("game.rules.SPEED = n", "game.rules.SPEED"),
    "held_module": ("self.cfg = game.rules\n        self.cfg.SIZE = n", "self.cfg.SIZE"),
    "local_import": ("game.rules.WIND = n", "imports_late()"),
    "held_function": ("self.reader = helper\n        STATE['n'] = n", "self.reader()"),
    "decorated_function": ("STATE['n'] = n", "decorated()"),
    "cached_function": ("STATE['n'] = n", "cached()"),
    "closure": ("move_enemy(n)", "where_enemy()"),
    "rebound_closure": ("set_ghost(n)", "get_ghost()"),
    "closure_in_attribute": ("self.get, put = cell()\n        put(n)", "self.get()"),
    "default_argument": ("remember(n)", "remember()"),
    "keyword_default": ("recall(n)", "recall()"),
    "function_attribute": ("helper.place = n", "helper.place"),
    "made_up_global": ("globals()['LEVEL_2'] = n", "globals()['LEVEL_' + str(self.two)]"),
    "made_up_attribute": ("self.slot_2 = n", "getattr(self, f'slot_{self.two}')"),
    "made_up_method": ("self.value = n", "getattr(self, f'_read_{self.two}')()"),
    "slots": ("self.point = Point(n)", "self.point.x"),
    "dataclass": ("self.box = Box(n)", "dataclasses.astuple(self.box)[0]"),
    "global_that_ends_as_it_began": ("GRID[7] = n * (self.steps in (0, 1))", "GRID[7]"),
    "list_that_ends_as_it_began": ("ROWS[70][7] = n * (self.steps in (0, 1))", "ROWS[70][7]"),
    "object_in_a_long_list": ("self.chosen = CROWD[n]", "CROWD.index(self.chosen)"),
    "large_global": ("LARGE[5] = n if self.steps < 0 else LARGE[5]", "LARGE[5]"),
}
ENVS = """
import dataclasses, enum, functools, random, gymnasium as gym, numpy as np, options, game.rules

MAZE, CELLS, STATE, LARGE = random.randrange(25), np.zeros(3), {}, np.zeros(200_000)

def helper():
    return STATE["n"]

def imports_late():
    from game.rules import WIND
    return WIND

decorated, cached = (lambda inner: lambda: inner())(helper), functools.lru_cache(0)(helper)

class Kind(enum.Enum):
    WALL, DOOR = 3, 4

class Part:
    def __init__(self):
        self.items = {}

def cell():
    value = 0
    def put(n):
        nonlocal value
        value = n
    return lambda: value, put

def enemy():
    place = [0]
    return lambda: place[0], lambda n: place.__setitem__(0, n)

(get_ghost, set_ghost), (where_enemy, move_enemy) = cell(), enemy()

def remember(n=None, memory=[0]):
    memory[0] = memory[0] if n is None else n
    return memory[0]

def recall(n=None, *, memory={}):
    return memory["n"] if n is None else memory.update(n=n)

class Point:
    __slots__ = ("x",)
    def __init__(self, x):
        self.x = x

@dataclasses.dataclass
class Box:
    side: int
    part: Part | None = None

GRID, ROWS, CROWD = np.zeros(2500), [[0] * 99 for _ in range(99)], [Part() for _ in range(500)]

class Base(gym.Env):
    two = 2

    def _read_2(self):
        return self.value

    maze, walls, door, metadata = 0, [0], 24, {}
    action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.array, self.part, self.steps = np.zeros(2), Part(), -1
        self.step(seed)
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, 1.0, self.steps == 3, False, {}

    def render(self):
        return np.pad(np.full((16, 16), 10 * self.read()), (0, 2), constant_values=255)
""" + "".join(
    f"""
class In_{name}(Base):
    def step(self, n):
        {write}
        return super().step(n)

    def read(self):
        return {read}
"""
    for name, (write, read) in PLACES.items()
)
SCRIPT = f"""
import json, multiprocessing, wandb

def work():
    generator, truth = random.Random(0), {{}}
    for name in {list(PLACES)}:
        env = globals()["In_" + name]()
        for episode in range(2):
            env.reset(seed=generator.randrange(25))
            seen = truth[f"In_{{name}} {{episode}}"] = [int(env.read())]
            for _ in range(3):
                env.step(generator.randrange(25))
                seen.append(int(env.read()))
    print(json.dumps(truth))

if __name__ == "__main__":
    wandb.init(mode="offline")
    if IS_SPAWNED:
        (worker := multiprocessing.get_context("spawn").Process(target=work)).start()
        worker.join()
    else:
        work()
"""
# As a render process does, but without encoding so many videos.
DRAW = """
import json, pickle
from wandb_gym_bridge._record import slice_file, trust
from wandb_gym_bridge._record.draw import players, project
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.traces.trace import Trace

episodes, folder = pickle.load(open("episodes.pickle", "rb"))
shown = {}
for name, episode in episodes.items():
    pieces = slice_file.read_pieces(folder, episode.piece_names)
    with project.entered(episode, pieces):
        trace = Trace.unpacked(episode, pieces, trust.is_signed(episode, pieces))
        shown[name] = [int(draw()[0, 0]) // 10 for draw in players.play(trace, Look(), [])]
print(json.dumps(shown))
"""


@pytest.mark.once
@pytest.mark.parametrize("is_spawned", [False, True], ids=["main", "spawned"])
@pytest.mark.parametrize("is_imported", [False, True], ids=["script", "module"])
def test_every_place_where_an_env_can_keep_state(scripts, is_imported, is_spawned):
    Path("options.py").write_text("LEVEL = 0")
    Path("game").mkdir()
    Path("game/__init__.py").touch()
    Path("game/rules.py").write_text("SPEED = SIZE = WIND = 0")
    Path("my_envs.py").write_text(ENVS)
    header = "from my_envs import *" if is_imported else ENVS
    header += "\nfrom wandb_gym_bridge._record.capture import snapshots"
    header += "\nfrom wandb_gym_bridge._record.run_process import windows"
    header += f"\nsnapshots.BURST_SECONDS, windows.MAX_ENVS, IS_SPAWNED = 1e3, 0, {is_spawned}\n"
    launcher = "-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "In_*", "--quiet"
    truth = json.loads(
        scripts.python(*launcher, scripts.write(SCRIPT, header)).stdout.splitlines()[0]
    )
    (folder,) = Path("wandb").absolute().glob("offline-run-*/episodes")
    episodes = {
        f"{e.name} {e.episode}": e
        for f in folder.glob("*.zip")
        for e in slice_file.read(f).slice.episodes
    }
    Path("episodes.pickle").write_bytes(pickle.dumps((episodes, folder)))
    assert json.loads(scripts.python("-c", DRAW).stdout) == truth
    pickles = [
        *(each.data for each in episodes.values()),
        *map(Path.read_bytes, folder.glob("pieces/*")),
    ]
    assert not [data for data in map(gzip.decompress, pickles) if b"wandb_gym_bridge" in data]


def test_a_large_array_that_a_step_changes_is_never_shown_as_it_ended(clock):
    class Painted(Walk):
        def step(self, action):
            self.canvas[7] = 9 * bool(self.steps)
            return super().step(action)

        def render(self):
            return frame(int(self.canvas[7]))

    env, traces = traced(EnvSpec("Walk-v1", Painted, disable_env_checker=True))
    env.unwrapped.canvas = canvas = np.zeros(200_000)
    for _ in range(2):
        canvas[7] = 0
        walk(env)
    assert [(trace.capture, cells(trace)) for trace in traces] == [("snapshots", [0, 0, 9, 9])] * 2


def test_a_large_array_that_each_step_makes_anew_takes_bounded_memory():
    class Camera(Walk):
        def step(self, action):
            self.image = np.full(200_000, float(self.steps))
            return super().step(action)

        def render(self):
            return frame(int(self.image[0]))

    env, _ = traced(EnvSpec("Walk-v1", Camera, disable_env_checker=True))
    tracemalloc.start()
    walk(env, length=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


TABLE = None


class Prices(Grid):
    def render(self):
        tables = TABLE, getattr(self, "table", None)
        return frame(int(next(each for each in tables if each is not None)[-1]))


@pytest.mark.parametrize("where", ["global", "class", "attribute"])
def test_envs_that_share_a_table_share_one_copy(where, monkeypatch, clock):
    table = np.arange(1_000_000.0) % 7 + 3
    followed = [traced(type("Grid", (Prices,), {})()) for _ in range(32)]
    owners = {"global": [sys.modules[__name__]], "class": [Prices]}.get(where) or [
        e for e, _ in followed
    ]
    for owner in owners:
        monkeypatch.setattr(owner, "TABLE" if where == "global" else "table", table, raising=False)
    tracemalloc.start()
    for env, _ in followed:
        play(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * table.nbytes
    assert [cells(traces[0])[-1] for _, traces in followed[::31]] == [3, 3]


def test_with_many_envs_fewer_episodes_are_taken_and_each_to_its_end(clock):
    clock.cost = 1e-4
    followed = [traced() for _ in range(64)]
    for _ in range(2):
        for env, _ in followed:
            env.reset(options={"length": 200})
        for _, (env, _) in itertools.product(range(200), followed):
            clock.now += 1e-3
            env.step(np.ones(1))
    kept = [trace for _, traces in followed for trace in traces if not trace.is_in_doubt]
    assert 8 < len(kept) < 40
    assert {len(trace.states) for trace in kept} == {201}
    assert clock.spent < 0.03 * clock.now


class Sprites(Walk):
    """As flappy-bird-gymnasium, or an env whose simulator's client is a number."""

    def __init__(self, render_mode=None):
        super().__init__(render_mode)
        if render_mode:
            self.sprites = [frame(number) for number in range(9)]

    def render(self):
        return self.sprites[self.steps]


def test_where_a_copy_cannot_draw_the_actions_are_replayed():
    env, traces = traced(EnvSpec("Walk-v1", Sprites, disable_env_checker=True))
    walk(env)
    assert (traces[0].capture, attempt(traces[0]).warning) == ("snapshots", "")
    assert shown(Path("video.mp4").read_bytes()) == [0, 1, 2, 3]


def test_wandbs_config_is_named_and_the_cure_works(run, said):
    for config, episodes in ((run.config, 0), (dict(run.config), 1)):
        env, traces = traced(type("Grid", (Grid,), {"render": lambda self: self.config})())
        env.config = config
        play(env)
        assert len(traces) == episodes
    assert re.search(r"`config` does not pickle .*dict\(wandb.config\)", said.one_warning())
