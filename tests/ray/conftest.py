"""One cluster for all tests: two raylets on 127.0.0.1, each with its own folders.

The second also has other clocks.
"""

import os
import tempfile
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import wandb_gym_bridge.ray

from ..support.scripts import ROOT
from .hooks import set_up_worker

NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 4, "object_store_memory": 200_000_000}


@pytest.fixture(scope="session")
def cluster(server):
    with tempfile.TemporaryDirectory() as near_folder, tempfile.TemporaryDirectory() as far_folder:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("WANDB_SERVICE", raising=False)
            patch.setenv("PYTHONPATH", str(ROOT))
            patch.setenv("RAY_TMPDIR", tempfile.gettempdir())  # where drivers look for sockets
            patch.setenv("TMPDIR", near_folder)
            patch.chdir(near_folder)
            cluster = Cluster(True, head_node_args={**NODE, "include_dashboard": False})
            patch.setenv("PYTHONPATH", str(Path(__file__).with_name("far_site")), os.pathsep)
            patch.setenv("TMPDIR", far_folder)
            patch.chdir(far_folder)
            cluster.add_node(**NODE, resources={"far": 4})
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

    def build(config):
        built.append(config.build_algo())
        return built[-1]

    yield build
    for algorithm in built:
        algorithm.stop()
