"""Our `ray.init` keeps all that it is given."""

import json

import pytest
import ray

import wandb_gym_bridge.ray

pytestmark = pytest.mark.needs("ray")

DRIVER = """
import copy, os, ray, wandb_gym_bridge.ray
from tests.ray.hooks import set_up_worker

@ray.remote
def work(folder):
    record(folder)
    return os.environ.get("MINE"), os.environ.get("USERS_HOOK_RAN")

def job(**options):
    wandb_gym_bridge.ray.init(_node_ip_address="127.0.0.1", **options)
    assert ray.get(work.remote(os.getcwd())) == ("kept", "yes")
    namespace = ray.get_runtime_context().namespace
    ray.shutdown()
    return namespace

wandb.init(monitor_gym=True)
"""


def test_one_runtime_env_as_an_argument_and_then_in_a_job_config(cluster, scripts):
    code = """
environment = {"env_vars": {"MINE": "kept"}, "worker_process_setup_hook": set_up_worker}
before = copy.deepcopy(environment)
job(runtime_env=environment)
config = ray.job_config.JobConfig(runtime_env=environment, ray_namespace="mine")
assert job(job_config=config) == "mine"
assert environment == config.runtime_env == before
"""
    scripts.run(DRIVER + code, env={"RAY_ADDRESS": cluster.address})
    assert len(scripts.stored.videos) == 2


def test_a_submitted_job_with_a_setup_hook_of_its_own(cluster, scripts):
    theirs = {"worker_process_setup_hook": "tests.ray.hooks.set_up_worker"}
    submitted = json.dumps({"runtime_env": theirs, "metadata": {}})
    scripts.run(
        DRIVER + 'job(runtime_env={"env_vars": {"MINE": "kept"}})',
        env={"RAY_ADDRESS": cluster.address, "RAY_JOB_CONFIG_JSON_ENV_VAR": submitted},
        warnings=["already has a worker_process_setup_hook"],
    )


def test_a_submitted_job_whose_script_gives_the_hook(cluster, scripts):
    submitted = json.dumps({"runtime_env": {"env_vars": {"MINE": "kept"}}, "metadata": {}})
    scripts.run(
        DRIVER + 'job(runtime_env={"worker_process_setup_hook": "tests.ray.hooks.set_up_worker"})',
        env={"RAY_ADDRESS": cluster.address, "RAY_JOB_CONFIG_JSON_ENV_VAR": submitted},
    )
    assert len(scripts.stored.videos) == 1


@pytest.mark.parametrize("is_variable", [True, False])
def test_ray_client_gets_the_plain_call(said, mocker, monkeypatch, is_variable):
    mocker.patch.object(ray, "is_initialized", return_value=False)
    plain = mocker.patch.object(ray, "init")
    address = ["ray://127.0.0.1:10001"]
    if is_variable:
        monkeypatch.setenv("RAY_ADDRESS", address.pop())
    environment = {"env_vars": {"MINE": "kept"}}
    assert wandb_gym_bridge.ray.init(*address, runtime_env=environment) is plain.return_value
    plain.assert_called_once_with(*address, runtime_env=environment)
    assert "Ray Client" in said.one_warning()


@pytest.mark.parametrize(("version", "warnings"), [("2.40.0", ["2.42 or later"]), ("2.100.0", [])])
def test_an_rllib_that_is_too_old_gives_one_warning(scripts, version, warnings):
    code = f"""
        import ray
        ray.__version__ = "{version}"
        import ray.rllib.algorithms.ppo, ray.air.integrations.wandb
        from wandb_gym_bridge._core import patching
        assert patching.replacement(ray, "init")
        print(bool(patching.replacement(ray.rllib.algorithms.Algorithm, "step")))
    """
    assert scripts.run(code, warnings=warnings).stdout == f"{not warnings}\n"
