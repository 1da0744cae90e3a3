"""`VideoCallback(replay=True)`."""

import functools
import re
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from ray import tune
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.connectors.env_to_module import FlattenObservations
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

from wandb_gym_bridge import configure, set_step
from wandb_gym_bridge.rllib import VideoCallback

from .algorithms import WHOLE, configured, train
from .envs import CountedCartPole, TwoAgents, take_lines
from .kept import Kept, return_of, step_of

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]
REPLAY = functools.partial(VideoCallback, replay=True)


def winners(stored):
    return [upload for upload in stored.videos if upload.key in ("videos/best", "videos/worst")]


def by_step(stored):
    return {(step_of(upload), upload.key): return_of(upload) for upload in winners(stored)}


def test_the_winners_of_all_episodes_are_rendered_on_the_drivers_node(runs, run, build):
    """With async sub-envs on the other node."""
    config = configured(REPLAY, CountedCartPole).env_runners(
        num_env_runners=1,
        num_envs_per_env_runner=2,
        gym_env_vectorize_mode="async",
        custom_resources_per_env_runner={"far": 1},
    )
    algorithm = build(config.training(train_batch_size_per_learner=300))
    (returns,) = train(algorithm, run, 1)
    step = algorithm.metrics.peek(("env_runners", "num_env_steps_sampled_lifetime"))
    stored = runs.finish(run)
    assert by_step(stored) == {
        (step, "videos/best"): max(returns),
        (step, "videos/worst"): min(returns),
    }
    for upload in winners(stored):
        assert re.search(rf"env [01] of worker 1, .* {return_of(upload):g} steps,", upload.caption)
        # At half of 50 frames a second, and for at least a second.
        assert len(upload.shades) == max(25, return_of(upload) // 2 + 1)
    assert take_lines(Path("renders")) == []
    Kept().assert_has(returns)


@pytest.mark.parametrize("replay", [True, False])
def test_with_record_too_each_episode_arrives_once_in_the_iterations_asked_for(
    runs, run, build, replay
):
    configure(record=True)
    callback = functools.partial(VideoCallback, replay=replay, every_n_iterations=2)
    config = configured(callback, CountedCartPole).training(train_batch_size_per_learner=200)
    counted = train(build(config), run, 3)
    stored = runs.finish(run)
    assert [(step_of(each), each.key, return_of(each)) for each in winners(stored)] == [
        (400, "videos/best", max(counted[1])),
        (400, "videos/worst", min(counted[1])),
    ]
    Kept().assert_has([each for returns in counted for each in returns])
    assert take_lines(Path("renders")) == []


def test_only_the_chosen_sub_envs_and_phase_are_followed(runs, run, build):
    callback = functools.partial(REPLAY, env_indices=[1], evaluation_only=True)
    config = configured(callback, CountedCartPole).env_runners(num_envs_per_env_runner=2)
    train(build(config.evaluation(evaluation_interval=1, evaluation_duration=8)), run, 1)
    assert {upload.key.split("/")[0] for upload in runs.finish(run).videos} == {"eval"}
    kept = Kept()
    assert kept.tally().count == 0
    assert 0 < kept.tally(is_evaluation=True).count < 8


def test_several_agents(runs, run, build):
    config = configured(REPLAY, TwoAgents, num_agents=2)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    (returns,) = train(build(config), run, 1)
    totals = list(map(sum, zip(returns[::2], returns[1::2], strict=True)))
    assert [return_of(each) for each in winners(runs.finish(run))] == [max(totals), min(totals)]
    Kept().assert_has(totals)


@pytest.mark.needs("pettingzoo")
def test_a_pettingzoo_env_inside_rllibs_wrapper(runs, run, build):
    from pettingzoo.classic.rps import rps

    tune.register_env("rps", lambda _: ParallelPettingZooEnv(rps.parallel_env(max_cycles=4)))
    config = configured(REPLAY, "rps").env_runners(
        env_to_module_connector=lambda *_, **__: FlattenObservations(multi_agent=True)
    )
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    result = build(config).train()
    assert "videos/best" in [upload.key for upload in runs.finish(run).videos]
    kept = Kept()
    assert kept.tally().count == result["env_runners"]["num_episodes"]
    assert {(each.name, each.capture) for each in kept.episodes()} == {("rps_v2", "actions")}


def test_a_video_has_the_step_of_its_episode_however_late_it_is_rendered(runs, run, build):
    algorithm = build(
        configured(REPLAY, CountedCartPole).training(train_batch_size_per_learner=200)
    )
    set_step(200)
    algorithm.train()
    set_step(9000)
    assert {"training step 200," in upload.caption for upload in runs.finish(run).videos} == {True}


def test_an_evaluations_only_episode_which_a_time_limit_ends(runs, run, build):
    tune.register_env("brief", lambda _: gym.make("CartPole-v1", max_episode_steps=4))
    config = configured(functools.partial(REPLAY, every_n_iterations=2), "brief")
    algorithm = build(config.evaluation(evaluation_interval=2, evaluation_duration=1))
    algorithm.train()
    algorithm.train()
    uploads = [each for each in runs.finish(run).videos if each.key.startswith("eval/videos/")]
    assert [(each.key, step_of(each)) for each in uploads] == [("eval/videos/best", 80)]


def test_an_unknown_env_is_filmed_and_kept_without_being_named(runs, run, build):
    (returns,) = train(build(configured(REPLAY)), run, 1)
    uploads = winners(runs.finish(run))
    assert [return_of(each) for each in uploads] == [max(returns), min(returns)]
    assert uploads[0].shades == WHOLE
    Kept().assert_has(returns)


def test_the_weights_are_the_same_with_replay_with_rendering_and_with_neither(runs, run, build):
    def weights(callback):
        config = configured(callback, "CartPole-v1").debugging(seed=0)
        config.env_config = {"render_mode": "rgb_array"}
        algorithm = build(config)
        algorithm.train()
        algorithm.train()
        return torch.nn.utils.parameters_to_vector(algorithm.get_module().parameters()).tolist()

    assert weights(VideoCallback) == weights(RLlibCallback) == weights(REPLAY)
    assert {"steps" in upload.caption for upload in runs.finish(run).videos} == {True, False}


def test_after_plain_ray_init_on_the_other_node(cluster, scripts):
    code = """
    import functools, ray
    from tests.ray.algorithms import VideoCallback, configured
    from tests.ray.envs import CountedCartPole

    ray.init()
    wandb.init(monitor_gym=True)
    config = configured(functools.partial(VideoCallback, replay=True), CountedCartPole)
    config.training(train_batch_size_per_learner=200).evaluation(
        evaluation_interval=1,
        evaluation_duration=2,
        evaluation_num_env_runners=1,
        evaluation_config={"custom_resources_per_env_runner": {"far": 1}},
    )
    config.build_algo().train()
    """
    scripts.run(code, env={"RAY_ADDRESS": cluster.address})
    returns = [int(line) for line in take_lines(Path("returns"))]
    Kept().assert_has(returns[:-2])
    Kept().assert_has(returns[-2:], is_evaluation=True)
    assert {(each.step, each.worker) for each in Kept().episodes(True)} == {(200, 1)}
    assert {"videos/best", "eval/videos/best"} <= {each.key for each in scripts.stored.videos}
