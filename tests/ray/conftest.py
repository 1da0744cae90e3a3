"""One cluster for all tests: two raylets on 127.0.0.1, the second with its own TMPDIR."""

import tempfile

import pytest
import ray
from ray.cluster_utils import Cluster

import wandb_gym_bridge.ray

from ..support.scripts import ROOT
from .hooks import set_up_worker


@pytest.fixture(scope="session")
def cluster(server):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as far_folder:
        patch.setenv("PYTHONPATH", str(ROOT))
        patch.delenv("WANDB_SERVICE", raising=False)
        node = {"node_ip_address": "127.0.0.1", "num_cpus": 4, "object_store_memory": 200_000_000}
        cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
        with pytest.MonkeyPatch.context() as far:
            far.setenv("TMPDIR", far_folder)
            cluster.add_node(**node, resources={"far": 4})
        cluster.far_folder = far_folder
        yield cluster
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture
def driver(cluster):
    """This process as a driver, by the documented line. Tests share the job and its workers."""
    if not ray.is_initialized():
        wandb_gym_bridge.ray.init(
            address=cluster.address,
            runtime_env={"worker_process_setup_hook": set_up_worker},
            _node_ip_address="127.0.0.1",
        )


@pytest.fixture
def build():
    built = []
    yield lambda config: built.append(config.build_algo()) or built[-1]
    for algorithm in built:
        algorithm.stop()
