import numpy as np
import pytest

from wandb_gym_bridge._core.ranking import success_of


@pytest.mark.parametrize("name", ["is_success", "success", "solved"])
@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((value, True) for value in (True, 1, np.float32(1), np.True_, np.ones((1, 1)), [1.0])),
        *((value, False) for value in (False, 0.0, np.zeros(1, bool))),
        *((value, None) for value in (0.25, 2, -1, np.nan)),
        *((value, None) for value in (None, "yes", np.ones(2), np.ones(0), {"task": True})),
    ],
)
def test_success_is_a_bool_a_number_or_an_array_of_one(name, value, expected):
    assert success_of({name: value}) is expected


@pytest.mark.parametrize("info", [{}, None, [{"success": True}]])
def test_other_infos_say_nothing(info):
    assert success_of(info) is None
