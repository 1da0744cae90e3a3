import pytest

import wandb_gym_bridge

from ..record.conftest import chosen, generous_time_limits  # noqa: F401


@pytest.fixture
def recording(said):
    wandb_gym_bridge.configure(record=True)
