"""The hint about a backlog of renders gives only the cure that applies."""

from dataclasses import replace

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.run_process.render_queue import RenderQueue, Wanted, clip_of
from wandb_gym_bridge._transport import status

from .envs import request_for, trace_of

pytestmark = pytest.mark.once
CURES = "record_every,", "record_every_steps", "every_n_iterations", "log_poses"


@pytest.mark.parametrize("cure", CURES)
def test_one_cure(said, cure):
    if cure == "record_every_steps":
        wandb_gym_bridge.configure(record_every_steps=10)
    if cure == "every_n_iterations":
        status.note(status.Fact.RLLIB_CALLBACK)
    queue = RenderQueue(str, print, lambda _: None)
    for trace in (trace_of(), trace_of()):
        clip = replace(clip_of(trace), rank="best", is_chosen=cure != "log_poses")
        queue.add(Wanted(request_for(trace), clip))
    hint = said.one_warning()
    assert [each for each in CURES if each in hint] == [cure]
