"""Each rank's batch reaches the one run."""

import pickle

import pytest

from ..record.truth import Kept
from .envs import facts_of

pytestmark = [pytest.mark.needs("gymnasium>=1.1"), pytest.mark.usefixtures("recording", "chosen")]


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
