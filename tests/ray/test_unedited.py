"""Scripts that know nothing of the bridge, under `wandb-gym-bridge run --record`."""

import json
import tempfile
from pathlib import Path

import pytest

from ..support.scripts import bridge_warnings
from .envs import take_lines
from .kept import Kept, return_of

pytestmark = pytest.mark.needs("ray")

PPO = """
import json, os, pathlib, ray, wandb
import gymnasium as gym
from ray.rllib.algorithms.ppo import PPOConfig

HERE = pathlib.Path.cwd()

class Counted(gym.Wrapper):
    def __init__(self, config):
        super().__init__(gym.make("CartPole-v1"))
        self.ledger = HERE / config.get("ledger", "returns")
        self.runner = config.worker_index

    def reset(self, **options):
        self.steps = 0
        return super().reset(**options)

    def step(self, action):
        if self.runner == 2 and (HERE / "die").exists():
            (HERE / "die").unlink()
            os._exit(1)
        result = super().step(action)
        self.steps += 1
        if any(result[2:4]):
            with self.ledger.open("a") as file:
                print(self.steps, file=file)
        return result

config = (
    PPOConfig()
    .environment(Counted)
    .training(train_batch_size_per_learner=200, minibatch_size=200, num_epochs=1)
    .rl_module(model_config={"fcnet_hiddens": [4]})
    .reporting(min_time_s_per_iteration=0)
)
"""
THROUGH_A_DEATH = """
import time
ray.init()
run = wandb.init()
config.env_runners(num_env_runners=2, custom_resources_per_env_runner={"far": 1})
config.fault_tolerance(delay_between_env_runner_restarts_s=0)
config.evaluation(
    evaluation_interval=2,
    evaluation_duration=2,
    evaluation_config={"env_config": {"ledger": "evaluations"}},
)
algorithm = config.build_algo()
iterations = []

def train():
    result = algorithm.train()
    run.log({"global_step": algorithm.iteration})
    count = len((HERE / "returns").read_text().split())
    iterations.append([result["num_env_steps_sampled_lifetime"], count])
    return result["fault_tolerance"]["num_healthy_workers"]

train()
while len(list(HERE.glob("wandb/run-*/episodes/*.zip"))) < 1:
    time.sleep(0.1)
time.sleep(7)  # so that the runner that dies has nothing unsent
(HERE / "die").touch()
train()
while train() < 2:
    time.sleep(2)
train()
algorithm.stop()
run.finish()
print(json.dumps(iterations))
"""


def record(scripts, code, *options, address, **expected):
    script = scripts.write(code, header="")
    command = ["-m", "wandb_gym_bridge", "run", "--record", *options, script]
    return scripts.python(*command, env={"RAY_ADDRESS": address}, **expected)


def returns_in(name):
    return [int(line) for line in take_lines(Path(name))]


def test_ppo_on_a_cluster_that_was_there_before_through_a_runners_death(cluster, scripts):
    done = record(
        scripts,
        PPO + THROUGH_A_DEATH,
        "--record-every=3600",
        address=cluster.address,
        warnings=["dead or stuck"],
    )
    iterations = json.loads(done.stdout.splitlines()[-1])
    returns = returns_in("returns")
    evaluations = returns_in("evaluations")
    kept = Kept()
    kept.assert_has(returns)
    kept.assert_has(evaluations, is_evaluation=True)
    shown = {upload.key: return_of(upload) for upload in scripts.stored.videos}
    assert (shown["videos/best"], shown["videos/worst"]) == (max(returns), min(returns))
    assert shown["eval/videos/best"] == max(evaluations)
    returns_by_step = {}
    earlier = 0
    for step, count in iterations:
        returns_by_step.setdefault(step, []).extend(returns[earlier:count])
        earlier = count
    assert all(each.score in returns_by_step[each.step] for each in kept.episodes())
    assert {each.step for each in kept.episodes(True)} <= {step for step, _ in iterations[1::2]}
    assert {(each.name, each.worker) for each in kept.episodes()} <= {
        ("CartPole-v1", 1),
        ("CartPole-v1", 2),
    }
    assert scripts.stored.curve("episodes/return")


def test_ppo_that_starts_ray_itself_and_is_stopped(scripts):
    code = """
ray.init(num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", _temp_dir={folder!r})
run = wandb.init()
algorithm = config.env_runners(num_env_runners=1).build_algo()
algorithm.train()
algorithm.stop()
run.finish()
"""
    with tempfile.TemporaryDirectory() as folder:
        record(scripts, PPO + code.format(folder=folder), address="local")
    returns = returns_in("returns")
    Kept().assert_has(returns)
    best = [upload for upload in scripts.stored.videos if upload.key == "videos/best"]
    assert max(map(return_of, best)) == max(returns)


TASKS = """
import os, ray, wandb
import gymnasium as gym
import numpy as np

class Steps(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(9)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {{}}

    def step(self, action):
        self.steps += 1
        return self.steps, action, self.steps == 2, False, {{}}

    def render(self):
        return np.eye(16, k=self.steps)

@ray.remote(resources={{"far": 1}})
def play(pay):
    env = Steps()
    env.reset()
    env.step(pay)
    env.step(0)
    return os.environ.get("MINE"), os.environ.get("USERS_HOOK_RAN")

from tests.ray.hooks import set_up_worker
mine = {{"env_vars": {{"MINE": "kept"}}, "worker_process_setup_hook": set_up_worker}}
wandb.init()
{code}
"""
BOTH_APPLY = 'assert ray.get([play.remote(3), play.remote(5)]) == [("kept", "yes")] * 2\n'


@pytest.mark.parametrize(
    "code",
    [
        "ray.init(runtime_env=mine)\n" + BOTH_APPLY + "ray.shutdown()",
        "import wandb_gym_bridge.ray\nwandb_gym_bridge.ray.init(runtime_env=mine)\n" + BOTH_APPLY,
        "ray.get([play.remote(3), play.remote(5)])",
    ],
    ids=["plain", "ours", "by itself"],
)
def test_tasks_however_ray_is_initialized(cluster, scripts, code):
    record(scripts, TASKS.format(code=code), "--record-envs=Steps", address=cluster.address)
    Kept().assert_has([3, 5])
    shown = {upload.key: return_of(upload) for upload in scripts.stored.videos}
    assert (shown["videos/best"], shown["videos/worst"]) == (5, 3)


def test_a_node_without_the_package_trains_on(cluster, scripts):
    code = """
ray.init(runtime_env=mine)
lacking = play.options(runtime_env={"env_vars": {"WITHOUT_THE_BRIDGE": "1"}})
assert ray.get([lacking.remote(1), lacking.remote(2), play.remote(3)]) == [("kept", "yes")] * 3
"""
    done = record(
        scripts,
        TASKS.format(code=code),
        "--record-envs=Steps",
        address=cluster.address,
        warnings=["node 127.0.0.1 .* On every node, install"],
    )
    assert not bridge_warnings(done.stdout)
    Kept().assert_has([3])


def test_record_that_comes_on_after_ray_says_so(cluster, scripts):
    code = "import ray\nray.init()\nwandb_gym_bridge.configure(record=True)"
    scripts.run(code, env={"RAY_ADDRESS": cluster.address}, warnings=["before ray.init"])


TUNING = """
from ray import tune
from ray.air.integrations.wandb import WandbLoggerCallback

def other(config):
    if config["has_run"]:
        wandb.init(id=f"{RUN_ID}-trial")
    env = gym.make("CartPole-v1", max_episode_steps=2)
    for _ in range(2):
        env.reset()
        env.step(0)
        env.step(0)
    wandb.finish()

RUN_ID = wandb.init().id
config.env_runners(num_env_runners=1)
config.environment(env_config={"ledger": tune.grid_search(["first", "second"])})
run_config = tune.RunConfig(
    storage_path=str(HERE / "tune"),
    stop={"training_iteration": 2},
    callbacks=[WandbLoggerCallback(project="project")],
    verbose=0,
)
results = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
trials = {each.config["env_config"]["ledger"]: each.metrics["trial_id"] for each in results}
(HERE / "trials").write_text(json.dumps(trials))
run_config = tune.RunConfig(storage_path=str(HERE / "tune"), verbose=0)
choices = {"has_run": tune.grid_search([False, True])}
tune.Tuner(other, param_space=choices, run_config=run_config).fit()
"""


def test_under_tune_each_trial_has_its_own_episodes_and_nothing_is_mixed(cluster, server, scripts):
    record(scripts, PPO + TUNING, address=cluster.address, warnings=["a Tune trial steps"])
    for ledger, trial in json.loads(Path("trials").read_text()).items():
        returns = returns_in(ledger)
        stored = server.runs[trial]
        assert stored.videos
        assert all(return_of(upload) in returns for upload in stored.videos)
        assert all(min(returns) <= mean <= max(returns) for mean in stored.curve("episodes/return"))
        assert stored.curve("episodes/return")
    assert server.runs[f"{scripts.run_id}-trial"].curve("episodes/return") == [2]
    assert scripts.stored.videos == []
    assert not list(Path("wandb").glob("*/episodes"))
