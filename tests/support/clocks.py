"""A clock for the budget of filming."""

import types

import pytest

from wandb_gym_bridge._core import budgets
from wandb_gym_bridge._record.capture import frames
from wandb_gym_bridge._record.filming import budget
from wandb_gym_bridge._record.filming.renderer import Renderer


@pytest.fixture
def clock(monkeypatch):
    """Time passes only where a test says so, and each frame takes `cost`."""
    clock = types.SimpleNamespace(now=0.0, cost=0.0, spent=0.0)

    def picture(*arguments, original=Renderer.picture):
        clock.now, clock.spent = clock.now + clock.cost, clock.spent + clock.cost
        return original(*arguments)

    clock.monotonic = clock.perf_counter = clock.time = lambda: clock.now
    monkeypatch.setattr(Renderer, "picture", picture)
    for module in (frames, budget, budgets):
        monkeypatch.setattr(module, "time", clock)
    return clock
