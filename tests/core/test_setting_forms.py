"""The ways in which a count of steps, or several names, may be written."""

import numpy as np
import pytest

from wandb_gym_bridge import configure
from wandb_gym_bridge._core.settings import current

pytestmark = pytest.mark.once


@pytest.mark.parametrize("given", ["50k", "0.05M", "5e4", "50_000", 5e4, np.float32(5e4), 50_000])
def test_steps(monkeypatch, given):
    monkeypatch.setenv("WANDB_GYM_BRIDGE_RECORD_EVERY_STEPS", str(given))
    found = [current().record_every_steps]
    configure(record_every_steps=given)
    found.append(current().record_every_steps)
    assert [(type(each), each) for each in found] == [(int, 50_000)] * 2


@pytest.mark.parametrize("given", ["k", "0", "-5k", "1:2", 2.5, True, float("inf"), [5]])
def test_what_is_no_count_of_steps(given):
    with pytest.raises(ValueError, match="record_every_steps must be a whole number"):
        configure(record_every_steps=given)


@pytest.mark.parametrize("kind", [list, tuple])
def test_names(kind):
    configure(record_envs=kind(["Grid", "Panda*"]), record_camera=kind(["front", 1]))
    assert (current().record_envs, current().record_camera) == ("Grid,Panda*", "front,1")


def test_a_list_of_other_things_is_refused():
    with pytest.raises(ValueError, match="record_envs must be text, or a list"):
        configure(record_envs=["Grid", dict])
