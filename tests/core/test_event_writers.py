"""A trainer may write TensorBoard's events with no writer of torch's."""

import pytest

from wandb_gym_bridge._core import training_step


@pytest.mark.needs("tensorboard")
def test_tensorboards_own_writer_gives_the_step():
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    writer = EventFileWriter("logs")
    summary = Summary(value=[Summary.Value(tag="reward", simple_value=1)])
    writer.add_event(Event(summary=summary))
    assert training_step.progress().current() is None
    writer.add_event(Event(summary=summary, step=300))
    writer.close()
    assert training_step.progress().current() == 300


@pytest.mark.needs("skrl")
def test_skrls_writer_under_sync(runs):
    from skrl.utils.tensorboard import SummaryWriter

    runs.init(sync_tensorboard=True)
    writer = SummaryWriter("logs")
    writer.add_scalar(tag="reward", value=1, timestep=300)
    writer.close()
    assert training_step.progress().current() == 300
