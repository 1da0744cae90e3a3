"""Batched envs under `record`, in real runs."""

import gc
import multiprocessing
import pickle
import weakref

import gymnasium as gym
import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.follow.batched import compiling, episodes, layout, rings

from ..record.truth import Kept, folder_of
from .envs import Simulator, Vector, facts_of

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


def finish(runs, run):
    folder = folder_of(run)
    runs.finish(run)
    return folder


def test_rows_curves_steps_and_phases(runs, said):
    run, env, held_out = runs.init(), Vector(30), Vector(7, seed=1)
    wandb_gym_bridge.configure(record_every_steps=100)

    def evaluate():
        held_out.simulator.log.clear()
        held_out.reset()
        held_out.play(12)
        return np.mean(held_out.simulator.returns)

    env.reset()
    counts, means, evaluations = [], [], []
    for step in (100, 200, 300):
        env.play(20)
        means.append(np.mean(env.simulator.returns[sum(counts) :]))
        counts.append(len(env.simulator.returns) - sum(counts))
        evaluations.append(evaluate())
        run.log({"loss": 0}, step=step)
    folder = folder_of(run)
    stored = runs.finish(run)
    assert stored.curve("episodes/return")[:3] == pytest.approx(means)
    assert stored.curve("eval/episodes/return") == pytest.approx(evaluations)
    found = Kept(folder).episodes
    assert facts_of(found) == env.simulator.truth()
    steps = [each.step for each in found if each.ending == "whole"]
    assert [steps.count(step) for step in (100, 200, 300)] == counts
    assert "Vector has no videos" in said.lines[-1]


class Holding(gym.vector.VectorEnv):
    """Someone's own vector env, which is none of the wrappers that we know."""

    def __init__(self, inner):
        self.inner, self.metadata, self.num_envs = inner, inner.metadata, inner.num_envs

    def reset(self, **options):
        return self.inner.reset(**options)

    def step(self, action):
        return self.inner.step(action)


class Overriding(Vector):
    def step(self, action):
        return super().step(action)


def carts(kind):
    return gym.make_vec("CartPole-v1", 3, kind)


@pytest.mark.parametrize(
    "make",
    [
        lambda: carts("sync"),
        lambda: Holding(carts("sync")),
        lambda: Holding(carts("async")),
        lambda: Holding(Holding(carts("vector_entry_point"))),
        lambda: gym.wrappers.vector.ClipReward(Vector(3, "NextStep"), -99, 99),
        lambda: Overriding(3, "NextStep"),
    ],
    ids=["sync", "holds envs", "holds workers", "holds a batch", "wrapper", "subclass"],
)
def test_no_episode_is_counted_twice(runs, make):
    run, env = runs.init(), make()
    env.reset(seed=0)
    ends = 0
    for _ in range(40):
        _, _, terminated, truncated, _ = env.step(np.zeros(3, int))
        ends += (terminated | truncated).sum()
    getattr(env, "inner", env).close()
    found = Kept(finish(runs, run)).episodes
    assert sum(each.ending == "whole" for each in found) == ends > 5
    assert not multiprocessing.active_children()


def test_a_batched_gym_env_is_followed_through_the_vector_env_that_holds_it(runs, said):
    """As ManiSkill's are, with its name for the envs to reset."""

    class Many(gym.Env):
        num_envs = 3

        def reset(self, seed=None, options=None):
            simulator.restart(np.isin(range(3), options["env_idx"] if options else range(3)))
            return np.zeros(3), {}

        def step(self, action):
            return np.zeros(3), *simulator.advance(np.ones(3, bool))

    run, simulator, inner = runs.init(), Simulator(3), Many()
    inner.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
    env = Holding(inner)
    env.reset()
    for step in range(40):
        env.reset(options={"env_idx": np.array([1] * (step == 20), int)})
        env.step(np.zeros(3))
    assert facts_of(Kept(finish(runs, run)).episodes) == simulator.truth()
    assert "Many has no videos" in said.one_warning()


def test_a_second_run_gets_none_of_the_firsts_steps(runs):
    run, env = runs.init(), Vector(2, limit=10, crashes=0)
    env.reset()
    env.play(14)
    assert [each.steps for each in Kept(finish(runs, run)).episodes] == [10, 10, 4, 4]
    run = runs.init()
    env.play(17)
    assert [each.steps for each in Kept(finish(runs, run)).episodes] == [10, 10, 1, 1]


def test_an_env_is_freed_and_its_last_episodes_stay(runs):
    run, env = runs.init(), Vector()
    env.reset()
    env.play(30)
    simulator, reference = env.simulator, weakref.ref(env)
    del env
    gc.collect()
    assert reference() is None
    assert facts_of(Kept(finish(runs, run)).episodes) == simulator.truth()


@pytest.mark.parametrize(
    "broken", [(layout.Layout, "parts_of"), (episodes.Division, "_add_up")], ids=["step", "block"]
)
def test_an_error_of_ours_is_one_warning_and_the_steps_go_on(runs, said, mocker, broken):
    mocker.patch.object(*broken, side_effect=KeyError("oops"))
    run, env = runs.init(), Vector()
    env.reset()
    env.play(1100)
    env.reset()
    env.play(5)
    runs.finish(run)
    assert "Could not record the episodes of Vector (KeyError" in said.one_warning()
    assert "Could not record the episodes of Vector" in said.lines[-1]


def test_the_envs_own_error_passes_and_its_episodes_stay(runs):
    run, env, error = runs.init(), Vector(), RuntimeError("the env's own")
    env.reset()
    env.play(30)
    truth = env.simulator.truth()

    def fail(_result):
        raise error

    env.spoil = fail
    with pytest.raises(RuntimeError) as raised:
        env.play(1)
    assert raised.value is error
    assert facts_of(Kept(finish(runs, run)).episodes) == truth


@pytest.mark.needs("stable-baselines3")
def test_sb3_trains_on_a_vec_env_of_its_own_as_without_the_bridge(runs):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import VecEnv, VecMonitor

    class Own(VecEnv):
        env_method = set_attr = close = lambda *_: None

        def __init__(self):
            self.simulator = Simulator(4)
            super().__init__(4, gym.spaces.Box(0, 1, (2,)), gym.spaces.Discrete(2))

        def get_attr(self, name, indices=None):
            return [None] * 4

        def env_is_wrapped(self, *_):
            return [False] * 4

        def reset(self):
            self.simulator.restart(np.ones(4, bool))
            return np.zeros((4, 2), np.float32)

        def step_async(self, actions):
            pass

        def step_wait(self):
            reward, crashed, is_late, info = self.simulator.advance(np.ones(4, bool))
            infos = [{key: each[env] for key, each in info.items()} for env in range(4)]
            for env in np.flatnonzero(is_late):
                infos[env]["TimeLimit.truncated"] = True
            return np.zeros((4, 2), np.float32), reward, crashed | is_late, infos

    def train():
        env = Own()
        model = PPO("MlpPolicy", VecMonitor(env), n_steps=32, seed=0).learn(256)
        return env.simulator, model.policy.parameters_to_vector()

    run = runs.init()
    simulator, weights = train()
    found = Kept(finish(runs, run))
    assert facts_of(found.episodes) == simulator.truth()
    assert found.tally.endings.keys() == {"crashed", "time limit"}
    assert found.winners["best"].terms.keys() == {"speed", "effort", "constant"}
    first = next(each for each in found.episodes if each.ending == "whole")
    assert first.step == 4 * first.steps
    wandb_gym_bridge.uninstall()
    assert (train()[1] == weights).all()


RANKS = """
import os, pickle
import torch.distributed as ranks
from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, start_processes

def train(rank):
    import wandb
    from tests.batched.envs import Vector
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    env = Vector(3, seed=rank)
    env.reset()
    ranks.init_process_group("gloo", f"file://{os.getcwd()}/store", rank=rank, world_size=2)
    run = None if rank else wandb.init(mode="offline")
    for iteration in range(3):
        ranks.barrier()
        env.play(10)
        ranks.barrier()
        if run:
            run.log({"loss": 0}, step=iteration)
    if run:
        run.finish()
    ranks.barrier()
    with open(f"truth{rank}", "wb") as file:
        pickle.dump(env.simulator.truth(), file)

if __name__ == "__main__":
    started = start_processes(
        "train", train, {0: (0,), 1: (1,)}, {0: {}, 1: {}}, DefaultLogsSpecs(os.getcwd())
    )
    assert not started.wait().is_failed()
"""


@pytest.mark.once
@pytest.mark.needs("torch")
def test_ranks_that_learn_their_rank_late_as_under_torchrunx(scripts, tmp_path):
    launcher = "-m", "wandb_gym_bridge", "run", "--record"
    script, env = scripts.write(RANKS, header=""), {"GLOO_SOCKET_IFNAME": "lo"}
    scripts.python(*launcher, script, env=env, warnings=["only the numbers"])
    (folder,) = tmp_path.glob("wandb/offline-run-*/episodes")
    for rank in (0, 1):
        found = [each for each in Kept(folder).episodes if each.process_rank == rank]
        assert facts_of(found) == pickle.loads((tmp_path / f"truth{rank}").read_bytes())
        assert {each.step for each in found} == {0, 1, 2}


def evaluate(env, steps, reset=True):
    if reset:
        env.reset()
    env.play(steps)
    return np.mean([sum(each.rewards) for each in env.simulator.under_way])


def test_an_evaluation_that_ends_at_its_loops_own_limit_is_its_own_point(runs):
    run, env, means = runs.init(), Vector(limit=99, crashes=0), []
    for step in range(3):
        means.append(evaluate(env, 10))
        run.log({"loss": 0}, step=step)
    rows = runs.finish(run).rows
    assert [row["eval/episodes/return"] for row in rows] == pytest.approx(means)


def test_evaluations_that_go_on_with_no_reset_lose_only_their_first_episodes(runs):
    run, env = runs.init(), Vector(2, limit=15, crashes=0)
    for step in range(6):
        evaluate(env, 10, reset=not step)
        run.log({"loss": 0}, step=step)
    found = Kept(finish(runs, run), is_evaluation=True).episodes
    assert [each.steps for each in found] == [10, 10, *[15] * 6]


def test_ctrl_c_inside_our_part_of_a_step_leaves_no_false_row(runs, mocker):
    run, env = runs.init(), Vector(2, limit=10, crashes=0)
    env.reset()
    env.play(13)
    interrupted = mocker.patch.object(rings.Rings, "append", side_effect=KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        env.play(1)
    mocker.stop(interrupted)
    env.play(16)
    found = [(each.steps, each.ending) for each in Kept(finish(runs, run)).episodes]
    assert found == [(10, "whole")] * 2 + [(3, "unfinished")] * 2 + [(10, "whole")] * 2


@pytest.mark.needs("gymnasium>=1.2")
def test_the_hint_leads_to_a_video_beside_the_rows(runs, said):
    class Drawn(Vector):
        render_mode = "rgb_array"

        def render(self):
            shades = self.simulator.generator.integers(0, 255, (self.num_envs, 32, 32, 3))
            return list(shades.astype(np.uint8))

    run, env = runs.init(), Drawn(mode="NextStep")
    env.metadata["render_fps"] = 30
    recorded = gym.wrappers.vector.RecordVideo(env, "videos", step_trigger=lambda step: not step)
    recorded.reset()
    for _ in range(20):
        recorded.step(np.zeros(5))
    recorded.close()
    folder = folder_of(run)
    assert len(runs.finish(run).videos) == 1
    assert facts_of(Kept(folder).episodes) == env.simulator.truth()
    assert "gymnasium.wrappers.vector.RecordVideo" in said.warnings.numbers_only[0]


@pytest.mark.needs("torch")
@pytest.mark.parametrize("how", ["compile", "capture"])
def test_a_step_that_is_compiled_or_captured_is_left_alone(runs, said, mocker, monkeypatch, how):
    import torch

    monkeypatch.setattr(compiling, "envs", set())

    def later(time):
        return (time + 1) % 5

    class Counting(gym.vector.VectorEnv):
        def __init__(self, later):
            self.later = later
            self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}

        def reset(self):
            self.time = torch.zeros(4)
            return self.time, {}

        def step(self, action):
            self.time = self.later(self.time)
            return self.time, action, self.time == 0, self.time < 0, {}

    run, env = runs.init(), Counting(later)
    env.reset()
    if how == "compile":
        step = torch.compile(env.step, backend="eager", fullgraph=True)
    else:
        step = env.step
        mocker.patch("torch.cuda.is_initialized", return_value=True)
        mocker.patch("torch.cuda.is_current_stream_capturing", return_value=True)
    assert [step(torch.ones(4))[0][0] for _ in range(3)] == [1, 2, 3]
    mocker.stopall()
    for _ in range(12):
        env.step(torch.ones(4))
    folder = finish(runs, run)
    assert not folder.exists()
    assert "torch.compile or a CUDA graph" in said.one_warning()
    assert "torch.compile or a CUDA graph" in said.lines[-1]
    run, env = runs.init(), Counting(torch.compile(later, backend="eager", fullgraph=True))
    env.reset()
    for _ in range(12):
        env.step(torch.ones(4))
    assert Kept(finish(runs, run)).tally.count == 8
