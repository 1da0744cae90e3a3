import gymnasium as gym
import pytest

from ..record.truth import Kept, folder_of
from .envs import facts_of

pytestmark = [
    pytest.mark.needs("torch", "gymnasium>=1.1"),
    pytest.mark.usefixtures("recording", "chosen"),
]


def train(runs, env):
    """As rsl_rl does, inside the wrapper that `make` adds."""
    import torch

    run, wrapped = runs.init(), gym.wrappers.OrderEnforcing(env)
    wrapped.reset()
    for iteration in range(4):
        with torch.inference_mode():
            for _ in range(24):
                wrapped.step(torch.zeros(env.num_envs, 2))
        run.log({"loss": 0}, step=iteration)
        env.reset(env_ids=torch.tensor([1]))
    with torch.inference_mode():
        wrapped.step(torch.zeros(env.num_envs, 2))
    folder = folder_of(run)
    return runs.finish(run), Kept(folder)


@pytest.mark.parametrize("as_dict", [True, False])
def test_a_manager_based_env_has_its_terms_and_terminations(runs, said, as_dict):
    from . import isaac_lab

    env = isaac_lab.manager_based(16, as_dict)
    stored, found = train(runs, env)
    assert facts_of(found.episodes) == env.simulator.truth()
    assert found.tally.endings.keys() == {"fall", "time_out", "reset"}
    crashes = sum(each.end == "terminated" for each in env.simulator.log)
    assert found.tally.endings["fall"] == crashes
    best = found.winners["best"]
    assert list(best.terms) == ["speed", "effort", "fall"]
    assert sum(best.terms.values()) == pytest.approx(max(env.simulator.returns))
    assert stored.curve("episodes/terms/effort")[0] < 0 < stored.curve("episodes/endings/fall")[0]
    assert "--watch" in said.lines[-1]


def test_a_direct_env_has_its_rows(runs):
    from . import isaac_lab

    env = isaac_lab.direct(16)
    _, found = train(runs, env)
    assert facts_of(found.episodes) == env.simulator.truth()
    assert found.tally.endings.keys() == {"terminated", "time limit", "reset"}


def test_a_release_with_other_private_names_costs_one_warning(runs, said):
    import torch

    from . import isaac_lab

    env = isaac_lab.manager_based(4, as_dict=True)
    del env.reward_manager.active_terms
    run = runs.init()
    env.reset()
    for _ in range(3):
        assert len(env.step(torch.zeros(4, 2))) == 5
    runs.finish(run)
    assert "active_terms" in said.one_warning()
