"""Envs of other libraries, and of none."""

import importlib
import inspect
import random
import re
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import wandb_gym_bridge
from tests.support.video import decode, frame
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._record import apis
from wandb_gym_bridge._record.follow import patches
from wandb_gym_bridge._record.follow.sinks import KeptTraces

from .envs import Grid, assert_alike, attempt, by_key, drawings, last_picture, shown, traced
from .libraries import Plain, discrete, libraries, safety, spread

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own


@libraries
def test_under_the_launcher_the_library_is_hooked_as_it_is_imported(
    scripts, name, make, play_episode
):
    number = [each.values[1] for each in libraries.args[1]].index(make)
    script = scripts.write(f"import tests.record.libraries as t; t.first_episode({number})", "")
    launcher = "-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "Old"
    said = scripts.python(*launcher, script, warnings=["never called wandb.init"]).stdout
    assert f"['{name}']" in said


@libraries
def test_training_is_unchanged_and_the_timeline_a_failure_and_render_all_work(
    runs, name, make, play_episode
):
    def train():
        random.seed(0)
        np.random.seed(0)
        env, generator = make(), np.random.default_rng(0)
        episodes = [play_episode(env, generator, is_broken) for is_broken in (False, True)]
        return episodes, random.random(), np.random.random(), env

    *bare, _ = train()
    wandb_gym_bridge.configure(record=True, record_envs="Old")
    run = runs.init()
    *followed, _env = train()
    try:
        raise ValueError("the policy's")
    except ValueError:
        stored = runs.finish(run)
    np.testing.assert_equal(followed, bare)
    rewards = followed[0][0][0]
    uploads = {upload.key: upload for upload in stored.videos}
    assert len(stored.videos) == len(uploads) == 2
    steps = len(rewards)
    assert uploads["videos"].caption.startswith(
        f"{name}, episode 0, env step {steps}, {steps} steps"
    )
    assert float(uploads["videos"].caption.rpartition("return ")[2]) == pytest.approx(
        sum(rewards), 1e-5
    )
    assert "2 steps, then ValueError" in uploads["videos/failure"].caption
    done = CliRunner().invoke(main, ["render", run.id, "--first", "--no-strip", "--height", "120"])
    assert done.exit_code == 0, done.output
    (video,) = Path("episodes").glob(f"{name}_step_{steps}_return_*.mp4")
    first, *_, last = decode(video.read_bytes())[1]
    assert len(first) == 120
    assert np.abs(first.astype(int) - last).max() > 20


def followed_episode(env, step, steps=5):
    patches.attach(env, traces := KeptTraces())
    env.reset()
    for _ in range(steps):
        step(env)
    return traces


def plain(model):
    model.light_castshadow[:] = model.mat_reflectance[:] = model.vis.quality.offsamples = 0


@pytest.mark.needs("dm-control>=1.0.35")
@pytest.mark.parametrize("task", [("cheetah", "run"), ("quadruped", "escape")])
def test_dm_controls_picture_is_its_first_cameras_without_rays(task):
    env = importlib.import_module("dm_control.suite").load(*task)
    plain(env.physics.model)
    traces = followed_episode(env, lambda env: env.step(np.ones(env.action_spec().shape) / 2))
    own = env.physics.render(360, 480, camera_id=0).copy()
    env.physics.free()
    patches._forget(id(env))
    assert_alike(last_picture(traces[0]), own)


@pytest.mark.needs("robosuite")
def test_robosuites_picture_is_its_frontview_and_it_tells_success():
    robosuite = importlib.import_module("robosuite")
    env = robosuite.make("Lift", robots="Panda", use_camera_obs=False, hard_reset=False, horizon=4)
    plain(env.sim.model._model)

    def step(env):
        env.sim.data.set_joint_qpos(
            env.cube.joints[0], [0, 0, 0.83 + 0.3 * (env.timestep == 1), 1, 0, 0, 0]
        )
        env.step(np.zeros(7))

    traces = followed_episode(env, step, steps=4)
    own = env.sim.render(480, 360, camera_name="frontview")[::-1]
    env.close()
    assert traces[0].outcome == "succeeded at step 2"
    assert_alike(last_picture(traces[0]), own)


@pytest.mark.needs("safety-gymnasium")
def test_safety_gymnasiums_picture_has_its_hazards_and_its_caption_the_cost():
    env, costs = safety(render_mode="rgb_array", camera_name="fixedfar"), []
    task = env.unwrapped.task
    task.render_conf.lidar_markers = False  # as docs/captures.md says, we do not draw them

    def step(env):
        plain(task.model)
        task.model.body("hazard0").pos[:2] = task.agent.pos[:2] + 2 * (len(costs) > 1)
        costs.append(env.step(np.zeros(2))[2])

    traces = followed_episode(env, step)
    own = env.render()
    env.close()
    assert traces[0].note == f"cost {sum(costs):g}" != "cost 0"
    assert_alike(last_picture(traces[0]), own)


@pytest.mark.needs("pettingzoo>=1.24", "pygame-ce")
def test_a_zero_sum_game_is_ranked_by_its_first_player(runs):
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    env = importlib.import_module("pettingzoo.classic.tictactoe.tictactoe").env(screen_height=200)
    for moves in ([0, 3, 1, 4, 8, 5], [0, 3, 1, 4, 2], [0, 3, 1, 4, 8, 5]):
        env.reset()
        for move in [*moves, None, None]:
            env.step(move)
    ends = by_key(runs.finish(run).videos, lambda each: re.search(r"\d steps.*", each.caption)[0])
    assert ends["videos/best"] == ["5 steps, terminated, player_1: 1, player_2: -1, return 0"]
    assert ends["videos/worst"] == ["6 steps, terminated, player_1: -1, player_2: 1, return 0"]


@pytest.mark.needs("pettingzoo>=1.24", "pygame-ce")
@pytest.mark.parametrize(("game", "moves"), [("tictactoe", [0, 3, 0]), ("connect_four", [0] * 7)])
def test_an_illegal_move_ends_a_whole_game_with_its_penalty(game, moves):
    wandb_gym_bridge.configure(record=True)
    env = importlib.import_module(f"pettingzoo.classic.{game}.{game}").env()
    patches.attach(env, traces := KeptTraces())
    patches.watch(importlib.import_module("pettingzoo.utils.wrappers").TerminateIllegalWrapper)
    for _ in range(2):
        env.reset()
        for move in (*moves, None, None):
            env.step(move)
    assert [(t.episode_return, t.ending) for t in traces] == [(-1, "whole")] * 2
    assert re.fullmatch(r"player_\d: -1, player_\d: 0", traces[0].note)
    assert len(list(drawings(traces[0]))) == len(moves)


@pytest.mark.needs("pettingzoo>=1.24")
def test_of_two_large_teams_both_are_named():
    class Battle(importlib.import_module("pettingzoo").ParallelEnv):
        def reset(self, seed=None, options=None):
            self.agents = [f"{team}_{n}" for team in ("red", "blue") for n in range(81)]
            return {}, {}

        def step(self, actions):
            rewards = {agent: 1 if agent.startswith("red") else -2 for agent in self.agents}
            return {}, rewards, dict.fromkeys(self.agents, True), {}, {}

        def render(self):
            return frame(1)

    env = wandb_gym_bridge.follow(Battle())
    patches.attach(env, traces := KeptTraces())
    env.reset()
    env.step({})
    assert traces[0].note == "81 red: 81, 81 blue: -162"


@pytest.mark.parametrize(
    ("terminated", "truncated", "ends"),
    [
        ({"a": True, "__all__": False}, {"a": True}, (False, False)),  # b plays on
        ({"__all__": False}, {"a": True, "__all__": True}, (False, True)),
        ({"a": True, "__all__": True}, {}, (True, False)),
        ({"a": True, "b": False}, {"a": False, "b": True}, (False, True)),
    ],
)
def test_rllibs_dicts_by_agent_end_an_episode_only_for_all(terminated, truncated, ends):
    info = {"a": {"reward_run": 1}}
    step = apis.named("gymnasium").read_step(None, {}, ({}, {"a": 1}, terminated, truncated, info))
    assert step[2:4] == ends
    assert step[4] is info


@pytest.mark.needs("gym")
@pytest.mark.parametrize("env_id", ["CartPole-v0", "CartPole-v1", "Pole-v3", "Mine/Pole-v3"])
def test_an_env_of_gym_goes_by_its_id(env_id):
    """In gym 0.22 and 0.23 that is a property."""
    gym = importlib.import_module("gym")
    if "Cart" not in env_id:
        gym.register(env_id, entry_point="gym.envs.classic_control:CartPoleEnv")
    env = gym.make(env_id).unwrapped
    assert apis.api_for(type(env)).name(env, env.spec) == env_id
    assert apis.api_for(type(env)).name(env, None) == "CartPoleEnv"


@pytest.mark.needs("gym>=0.26", "ale-py")
def test_atari_under_gym_is_replayed_without_being_named():
    env = importlib.import_module("gym").make("ALE/Tetris-v5", render_mode="rgb_array")
    patches.attach(env, traces := KeptTraces())
    for _ in range(2):
        env.reset()
        for step in range(60):
            env.step(step % 5)
    own = env.render()
    env.close()
    assert traces[1].capture == "actions"
    assert np.array_equal(last_picture(traces[1]), own)


@pytest.mark.needs("gym>=0.26", "mujoco")
def test_gyms_camera_name_is_the_camera():
    gym = importlib.import_module("gym")
    xml = Path(gym.__file__).with_name("envs").joinpath("mujoco/assets/ant.xml").read_text()
    path = Path("ant.xml").absolute()
    path.write_text(xml.replace("<worldbody>", '<worldbody><camera name="top" pos="0 0 4"/>'))
    env = gym.make("Ant-v4", xml_file=str(path), camera_name="top", width=160, height=120)
    traces = followed_episode(env, lambda env: env.step(np.zeros(8)))
    env.close()
    ours = last_picture(traces[0])
    assert ours.shape == (120, 160, 3)
    assert np.array_equal(ours, last_picture(traces[0], cameras="top"))
    assert not np.array_equal(ours, last_picture(traces[0], cameras="track"))


@pytest.mark.needs("pettingzoo>=1.24")
def test_a_parallel_env_of_ones_own_once_it_is_named(runs, said):
    class Pair(importlib.import_module("pettingzoo").ParallelEnv):
        def reset(self, seed=None, options=None):
            self.agents, self.steps = list("abcdefg"), 0
            return {}, {}

        def step(self, actions):
            self.steps += 1
            agents, self.agents = self.agents, self.agents[:2] * (self.steps < 3)
            ended = {agent: agent not in self.agents for agent in agents}
            return {}, dict.fromkeys(agents, 1), ended, {}, {}

        def render(self):
            return frame(self.steps)

    wandb_gym_bridge.configure(record=True)
    run, env = runs.init(), Pair()
    for _ in range(2):
        env.reset()
        while env.agents:
            env.step({})
        wandb_gym_bridge.configure(record_envs="Pair")
    (upload,) = (each for each in runs.finish(run).videos if each.key == "videos")
    assert "configure(record_envs='Pair')" in said.one_warning()
    returns = "a: 3, b: 3, c: 1, d: 1, e: 1, f: 1, ..., return 11"
    assert upload.caption.endswith(f"3 steps, terminated, {returns}")
    assert shown(upload.data) == [0, 1, 2, 3]


@pytest.mark.needs("mpe2", "supersuit")
def test_through_supersuit_each_copys_episode_is_counted_once(runs):
    import supersuit

    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    env = supersuit.pettingzoo_env_to_vec_env_v1(
        supersuit.frame_stack_v1(spread("parallel_env"), 2)
    )
    env = supersuit.concat_vec_envs_v1(env, 2, num_cpus=0, base_class="gymnasium")
    env.reset()
    rewards = sum(env.step(np.full((6, 5), 0.5, np.float32))[1] for _ in range(8))
    captions = by_key(runs.finish(run).videos, lambda upload: upload.caption)
    assert "env step 16, 8 steps" in captions["videos"][1]
    assert "one of 2 with" in captions["videos"][1]
    best = float(captions["videos/best"][0].rpartition("return ")[2])
    assert best == pytest.approx(rewards.reshape(2, 3).sum(1).max(), 1e-4)


@pytest.mark.once
def test_an_env_with_no_base_class_is_told_of_follow_which_needs_three_methods(runs, said):
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    methods = {name: inspect.unwrap(getattr(Plain, name)) for name in ("reset", "step", "render")}
    discrete(type("Unseen", (), methods)(), np.random.default_rng(0), False)
    assert not runs.finish(run).videos
    assert "call wandb_gym_bridge.follow(env)" in said.lines[-1]
    with pytest.raises(TypeError, match="no method step or render"):
        wandb_gym_bridge.follow(type("Half", (), {"reset": print})())


@pytest.mark.once
def test_follow_without_record_and_a_batched_library_are_named_in_the_last_line(
    runs, said, monkeypatch
):
    run = runs.init()
    wandb_gym_bridge.follow(Plain())
    runs.finish(run)
    assert "follow(env) makes videos only under record" in said.lines[-1]
    monkeypatch.setitem(sys.modules, "brax", types.ModuleType("brax"))
    wandb_gym_bridge.configure(record=True)
    runs.finish(runs.init())
    assert re.search("batched envs of brax.*log_poses", said.lines[-1])


@pytest.mark.parametrize(
    "result",
    [
        lambda done: (0, 3.0, done, {}),
        lambda done: (0, [1, 2], [done, True], {}),
        lambda done: (0, [1.0, 2.0], done, False, {}),
        lambda done: (0, {"a": 1, "b": 2}, {"__all__": done}, {"__all__": False}, {}),
    ],
)
def test_a_gymnasium_env_whose_results_have_an_older_or_a_multi_agent_form(result):
    class Odd(Grid):
        def reset(self):
            super().reset()
            return 0

        def step(self, action):
            return result(super().step(action)[2])

    env, traces = traced(type("Grid", (Odd,), {})())
    env.reset()
    for _ in range(5):
        env.step(0)
    assert [(t.ending, t.episode_return, t.steps) for t in traces] == [("whole", 15, 5)]
    rendered = attempt(traces[0])
    assert (rendered.seconds, rendered.note) == (1, "")


@pytest.mark.once
def test_nothing_is_imported_in_order_to_be_patched():
    code = """import sys, wandb_gym_bridge
wandb_gym_bridge.configure(record=True)
from wandb_gym_bridge._record import apis
from wandb_gym_bridge._record import apis
from wandb_gym_bridge._record.follow import patches
for file in apis.BASES.values():
    apis.named(file)
print({path.partition(".")[0] for path in apis.BASES} & sys.modules.keys())"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
