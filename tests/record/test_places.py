"""Our frames beside the env's own, wherever it keeps its state."""

import json
from pathlib import Path

import pytest

from tests.support.video import shades
from wandb_gym_bridge._record.storage import picture_file

from .kept import kept_in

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
        env.reset(seed=generator.randrange(25))
        seen = truth["In_" + name] = [int(env.read())]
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


@pytest.mark.once
@pytest.mark.parametrize("is_spawned", [False, True], ids=["script", "spawned module"])
def test_every_place_where_an_env_can_keep_state(scripts, is_spawned):
    Path("options.py").write_text("LEVEL = 0")
    Path("game").mkdir()
    Path("game/__init__.py").touch()
    Path("game/rules.py").write_text("SPEED = SIZE = WIND = 0")
    Path("my_envs.py").write_text(ENVS)
    header = "from my_envs import *" if is_spawned else ENVS
    header += "\nfrom wandb_gym_bridge._record.run_process import windows"
    header += f"\nwindows.MAX_ENVS, IS_SPAWNED = 0, {is_spawned}\n"
    options = "--record", "--record-envs", "In_*", "--record-budget", "100", "--quiet"
    done = scripts.python("-m", "wandb_gym_bridge", "run", *options, scripts.write(SCRIPT, header))
    episodes, _ = kept_in(Path())
    videos = {e.name: picture_file.unpacked(e, {}).setup.video for e in episodes}
    truth = json.loads(done.stdout.splitlines()[0])
    assert {name: shades(video) for name, video in videos.items()} == truth
