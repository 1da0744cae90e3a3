"""Each family of simulators that gymnasium itself has, and MiniGrid."""

import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from tests.support.video import decode
from wandb_gym_bridge._record.draw import opengl
from wandb_gym_bridge._record.draw.request import Look
from wandb_gym_bridge._record.run_process.render_process import render_now

from .envs import (
    STRIP_HEIGHT,
    Walk,
    assert_drawn_as_by_the_env,
    assert_training_is_unchanged,
    attempt,
    filmed,
    made,
    play,
    replayed,
    request_for,
    returns,
    traced,
    walk,
)

pytestmark = pytest.mark.needs("gymnasium>=1.1")


def env(env_id, *needs):
    return pytest.param(env_id, marks=pytest.mark.needs(*needs), id=env_id.rpartition(":")[2])


MUJOCO = ("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedPendulum")
MUJOCO += ("InvertedDoublePendulum", "Pusher", "Reacher", "Swimmer", "Walker2d")
MINIGRID = ("MiniGrid-DoorKey-6x6", "MiniGrid-Dynamic-Obstacles-6x6", "BabyAI-GoToLocal")


@pytest.mark.parametrize(
    "env_id",
    [
        *("Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0"),
        *("Pendulum-v1", "Blackjack-v1", "FrozenLake-v1", "CliffWalking", "Taxi"),
        *(env(name, "box2d") for name in ("LunarLander-v3", "LunarLanderContinuous-v3")),
        env("CarRacing-v3", "box2d"),
        env("ale_py:ALE/Breakout-v5", "ale-py"),  # sticky actions
        env("ale_py:Seaquest-v4", "ale-py"),  # a random frame skip
        env("ale_py:PongNoFrameskip-v4", "ale-py"),
        *(env(f"minigrid:{name}-v0", "minigrid") for name in MINIGRID),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(latest versioned|out of date)")
def test_every_episode_replays_by_itself(env_id):
    most = 30 if "CarRacing" in env_id else 120  # which draws its every observation
    _, traces = assert_training_is_unchanged(lambda: gym.make(env_id), most)
    assert traces[0].capture == "actions"
    assert [replayed(trace) for trace in traces] == [trace.steps for trace in traces]


@pytest.mark.needs("pybullet-envs-gymnasium")
def test_pybullets_walker_whose_later_episodes_begin_from_a_state_that_the_first_saved():
    env, traces = traced("pybullet_envs_gymnasium:Walker2DBulletEnv-v0")
    for seed in (0, 1):
        play(env, seed, most=10)
    env.close()
    first, later = render_now([request_for(trace) for trace in traces], Look())
    assert len(decode(first.video)[1]) > 5
    assert len(decode(later.video)[1]) > 5


@pytest.mark.needs("ale-py")
@pytest.mark.parametrize("options", [{}, {"sound_obs": True}])
@pytest.mark.filterwarnings("ignore:.*out of date")
def test_atari_under_wrappers_that_draw_from_its_generator_and_end_at_each_life(options):
    class Lives(gym.Wrapper):
        """As SB3's AtariWrapper."""

        is_over = True

        def reset(self, **arguments):
            if not self.is_over:
                return self.env.step(0)[::4]
            result = self.env.reset(**arguments)
            for _ in range(self.unwrapped.np_random.integers(1, 31)):
                self.lives = self.env.step(0)[4]["lives"]
            return result

        def step(self, action):
            observation, reward, self.is_over, truncated, info = self.env.step(action)
            has_died, self.lives = info["lives"] < self.lives, info["lives"]
            return observation, reward, self.is_over or has_died, truncated, info

    env, traces = traced(Lives(gym.make("ale_py:Breakout-v4", **options)))
    for _ in range(10):
        play(env)
    assert traces[0].steps_per_second == 20  # it skips 2, 3 or 4 of 60 frames
    assert [(trace.ending, replayed(trace)) for trace in traces] == [
        ("whole", traces[0].steps),
        ("whole", traces[1].steps),
    ]


@pytest.mark.needs("ale-py", "opencv-python-headless")
def test_a_life_is_a_whole_episode_where_the_reset_after_it_restarts_the_game():
    game = gym.make("ale_py:ALE/Breakout-v5", frameskip=1)
    env, traces = traced(gym.wrappers.AtariPreprocessing(game, terminal_on_life_loss=True))
    for _ in range(3):
        play(env)
    assert [trace.ending for trace in traces] == ["whole"] * 2


@pytest.mark.needs("box2d")
def test_a_lander_in_the_wind():
    _, traces = assert_training_is_unchanged(lambda: gym.make("LunarLander-v3", enable_wind=True))
    assert [replayed(trace) for trace in traces] == [trace.steps for trace in traces]


@pytest.mark.needs("mujoco")
@pytest.mark.parametrize("name", MUJOCO)
def test_mujocos_envs_are_drawn_from_poses_in_their_own_time(name):
    camera = {} if name.startswith(("Inverted", "Pusher", "Reacher")) else {"camera_name": "track"}
    env, traces = assert_training_is_unchanged(
        lambda: gym.make(f"{name}-v5", render_mode="rgb_array", **camera), most=20
    )
    assert traces[0].capture == "poses"
    assert traces[0].steps_per_second == pytest.approx(1 / env.unwrapped.dt)
    assert_drawn_as_by_the_env(env, traces, env.unwrapped)


@pytest.mark.parametrize(
    ("env_id", "limit", "fps"),
    [
        pytest.param("CartPole-v1", 500, 25, marks=pytest.mark.needs("pygame-ce")),
        pytest.param("LunarLander-v3", 150, 25, marks=pytest.mark.needs("box2d")),
        pytest.param("ale_py:ALE/SpaceInvaders-v5", 200, 15, marks=pytest.mark.needs("ale-py")),
        pytest.param("Hopper-v5", 100, 25, marks=pytest.mark.needs("mujoco")),
        pytest.param(
            "minigrid:MiniGrid-Empty-5x5-v0", 100, 10, marks=pytest.mark.needs("minigrid")
        ),
    ],
)
def test_the_best_and_worst_by_the_scripts_count_arrive_and_play(runs, env_id, limit, fps):
    wandb_gym_bridge.configure(record=True)
    run = runs.init(monitor_gym=False)
    env = gym.make(env_id, max_episode_steps=limit)
    env.action_space.seed(0)
    totals = [sum(step[1] for step in play(env, seed)[1:]) for seed in (0, *[None] * 7)]
    videos = runs.finish(run).videos
    assert max(totals) > min(totals)
    expected = {"videos": totals[::7], "videos/best": [max(totals)], "videos/worst": [min(totals)]}
    assert returns(videos) == {k: pytest.approx(v, rel=1e-5) for k, v in expected.items()}
    for upload in videos:
        meta, frames = decode(upload.data)
        assert (meta["codec"], meta["pix_fmt"][:7], meta["fps"]) == ("h264", "yuv420p", fps)
        first, last = (frame[:-STRIP_HEIGHT].astype(int) for frame in (frames[0], frames[-1]))
        assert (np.abs(first - last) > 40).sum() > 100


@pytest.mark.parametrize(
    ("system", "cure"), [("linux", "apt install"), ("darwin", "log in"), ("win32", "driver")]
)
def test_the_cure_for_no_opengl_is_for_this_system(monkeypatch, system, cure):
    monkeypatch.setattr(opengl, "_TRIAL", "raise RuntimeError('no context')")
    monkeypatch.setattr(opengl, "sys", SimpleNamespace(**{**vars(sys), "platform": system}))
    problem = opengl.set_up.__wrapped__()
    assert cure in problem
    assert ("apt install" in problem) == ("MUJOCO_GL=egl" in problem) == (system == "linux")


@pytest.mark.needs("mujoco")
def test_with_no_opengl_it_says_what_to_install(tmp_path, monkeypatch):
    env, traces = traced("Hopper-v5")
    play(env, 0)
    monkeypatch.setattr(opengl, "set_up", opengl.set_up.__wrapped__)
    monkeypatch.setattr(opengl, "_candidates", lambda: [{"MUJOCO_GL": "none that exists"}])
    problem = attempt(traces[0]).warning
    assert "Hopper-v5" in problem
    assert "apt install libosmesa6" in problem


@pytest.mark.needs("pybullet-envs-gymnasium")
def test_each_episode_of_pybullet_is_drawn_in_its_own_world():
    import pybullet as p

    class Slide(Walk):
        def __init__(self):
            super().__init__()
            self.client = p.connect(p.DIRECT)

        def reset(self, **arguments):
            p.resetSimulation(physicsClientId=self.client)
            look = p.createVisualShape(
                p.GEOM_SPHERE, rgbaColor=[1, 0, 0, 1], physicsClientId=self.client
            )
            self.cube = p.createMultiBody(1, -1, look, physicsClientId=self.client)
            return super().reset(**arguments)

        def step(self, action):
            p.resetBaseVelocity(self.cube, [240 * action[0], 0, 0], physicsClientId=self.client)
            p.stepSimulation(self.client)
            return super().step(action)

        def render(self):
            view = p.computeViewMatrix([0, 0, 9], [0, 0, 0], [0, 1, 0])
            lens = p.computeProjectionMatrixFOV(50, 4 / 3, 1, 20)
            pixels = p.getCameraImage(160, 120, view, lens, physicsClientId=self.client)[2]
            return np.reshape(pixels, (120, 160, 4))[..., :3].astype(np.uint8)

    env, traces = made(Slide)
    own = []
    for direction in (1, -1):
        walk(env, direction)
        own.append(env.render())
    assert not np.array_equal(*own)
    assert np.array_equal([filmed(trace)[3] for trace in traces], own)


@pytest.mark.needs("box2d", "pygame-ce")
def test_bipedal_walker_is_filmed_and_trains_as_before():
    _, traces = assert_training_is_unchanged(lambda: gym.make("BipedalWalker-v3"), most=10)
    twin = gym.make("BipedalWalker-v3", render_mode="rgb_array_list")
    twin.action_space.seed(0)
    play(twin, 0, most=10)
    assert np.array_equal(list(filmed(traces[0]).values()), twin.render())
