import pytest

import wandb_gym_bridge

from ..record.conftest import chosen, generous_time_limits  # noqa: F401


@pytest.fixture
def recording(said):
    wandb_gym_bridge.configure(record=True)


class Warnings(list):
    """Nearly every env here is told that it has only numbers, so that hint is kept apart."""

    def __init__(self):
        super().__init__()
        self.numbers_only = []

    def append(self, message):
        (self.numbers_only if "keeps only the numbers" in message else super()).append(message)


@pytest.fixture(autouse=True)
def hint_apart(said):
    said.warnings = Warnings()
