"""Brax's trainers and evaluator themselves, on the CPU."""

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.follow.batched import brax_evaluations, following

from ..record.envs import assert_alike, drawings
from ..record.truth import Kept, folder_of
from .envs import Offered

pytestmark = [pytest.mark.needs("brax"), pytest.mark.filterwarnings("ignore")]


def test_ppo_trains_as_without_the_bridge_and_its_evaluations_are_ours(runs):
    import jax
    from brax import envs
    from brax.training.agents.ppo import train as ppo

    def train(log):
        env = envs.get_environment("inverted_pendulum", backend="spring")
        sizes = {"num_envs": 8, "batch_size": 8, "num_minibatches": 1, "unroll_length": 8}
        sizes.update(episode_length=20, num_evals=3, num_eval_envs=12)
        _, weights, _ = ppo.train(env, 1024, progress_fn=log, **sizes)
        return [np.asarray(each).tobytes() for each in jax.tree.leaves(weights)]

    without = []
    weights = train(lambda _, metrics: without.append(float(metrics["eval/episode_reward"])))
    wandb_gym_bridge.configure(record=True)
    run = runs.init()
    assert train(lambda step, metrics: run.log(metrics, step=step)) == weights
    folder = folder_of(run)
    stored, found = runs.finish(run), Kept(folder, is_evaluation=True)
    assert stored.curve("eval/episode_reward") == without
    assert stored.curve("eval/episodes/return") == pytest.approx(without)
    lengths = stored.curve("eval/avg_episode_length")
    assert stored.curve("eval/episodes/length") == pytest.approx(lengths)
    assert [each.step for each in found.episodes] == [0] * 12 + [512] * 12 + [1024] * 12
    assert not Kept(folder).episodes
    assert {"eval/videos", "eval/videos/best"} <= {upload.key for upload in stored.videos}


class Sink(Offered):
    def __init__(self, monkeypatch):
        self.slices, self.traces = [], []
        monkeypatch.setattr(following, "RunSink", lambda: self)


def evaluate(env, envs=4, length=12, action_repeat=1):
    import jax
    from brax.training import acting

    def policy(_parameters):
        return lambda seen, key: (jax.random.uniform(key, (envs, env.action_size)), {})

    evaluator = acting.Evaluator(env, policy, envs, length, action_repeat, jax.random.PRNGKey(0))
    return evaluator.run_evaluation(None, {}, aggregate_episodes=False)


def playgrounds_cartpole(**options):
    from mujoco_playground import registry, wrapper

    env = registry.load("CartpoleBalance", config_overrides={"impl": "jax"})
    return env, wrapper.wrap_for_brax_training(env, 12, **options)


@pytest.mark.needs("playground")
def test_a_picture_has_that_envs_own_model_and_its_last_pose(recording, monkeypatch):
    import copy

    import jax
    import mujoco

    heights = np.array([0.4, 0.7, 1.0, 1.3])

    def randomize(model):
        places = np.tile(model.body_pos, (4, 1, 1))
        places[:, 1, 2] = heights
        axes = jax.tree.map(lambda _: None, model).tree_replace({"body_pos": 0})
        return model.tree_replace({"body_pos": jax.numpy.asarray(places)}), axes

    sink = Sink(monkeypatch)
    env, wrapped = playgrounds_cartpole(randomization_fn=randomize, action_repeat=2)
    metrics = evaluate(wrapped, action_repeat=2)
    returns = [each.episode_return for each in sink.traces]
    assert returns == pytest.approx(metrics["eval/episode_reward"])
    for trace, height in zip(sink.traces, heights, strict=True):
        assert (trace.name, trace.steps, labels.ending_of(trace)) == (
            "CartpoleBalance",
            6,
            "time limit",
        )
        carts = [np.frombuffer(state.pose)[0] for state in trace.states]
        assert carts == sorted(carts)  # it is only pushed one way, and a reset would undo that
        model = copy.copy(env.mj_model)
        model.body_pos[1, 2] = height
        model.light_castshadow[:] = model.mat_reflectance[:] = model.vis.quality.offsamples = 0
        data = mujoco.MjData(model)
        data.qpos[:] = np.frombuffer(trace.states[-1].pose)
        mujoco.mj_forward(model, data)
        with mujoco.Renderer(model, 360, 480) as renderer:
            renderer.update_scene(data, "fixed")
            own = renderer.render().astype(int)
        *_, last = drawings(trace, cameras="fixed")
        assert_alike(last().astype(int), own)


def toy(spoiled_step=0):
    """With no poses, so it compiles at once."""
    import jax.numpy as jnp
    from brax import envs

    class Toy(envs.Env):
        observation_size = action_size = 1
        backend = "none"

        def reset(self, key):
            zero = jnp.zeros(())
            metrics = {"reward/push": zero, "reward/cost": zero, "time": zero}
            return envs.State(None, jnp.zeros(1), zero, zero, metrics)

        def step(self, state, action):
            time, push, cost = state.metrics["time"] + 1, action[0], -(action[0] ** 2)
            reward = jnp.where(time == spoiled_step, jnp.nan, 0.02 * (push + cost))
            state.metrics.update({"reward/push": push, "reward/cost": cost, "time": time})
            return state.replace(reward=reward, done=(push > 0.95) * 1.0)

    return envs.training.wrap(Toy(), 12)


def test_terms_ends_and_a_nan(recording, monkeypatch):
    sink = Sink(monkeypatch)
    metrics = evaluate(toy(spoiled_step=9), envs=40)
    episodes = sorted((e for s in sink.slices for e in s.episodes()), key=lambda e: e.env_index)
    endings = [labels.ending_of(each) for each in episodes]
    has_ninth_step = metrics["eval/episode_time"] >= sum(range(10))
    assert endings == np.where(has_ninth_step, "failure", "terminated").tolist()
    assert set(endings) == {"failure", "terminated"}
    ended = episodes[endings.index("terminated")]
    pushed = metrics["eval/episode_reward/push"][ended.env_index]
    assert ended.terms.keys() == {"push", "cost"}
    assert ended.terms["push"] == pytest.approx(0.02 * pushed, rel=1e-4)


def test_an_evaluation_that_is_too_large_keeps_its_rows_and_says_what_it_needs(
    recording, monkeypatch, said
):
    sink = Sink(monkeypatch)
    wandb_gym_bridge.configure(record_batch_megabytes=0.5)
    metrics = evaluate(toy(), envs=4000)
    returns = [e.episode_return for s in sink.slices for e in s.episodes()]
    assert sorted(returns) == pytest.approx(sorted(metrics["eval/episode_reward"]), abs=1e-6)
    assert "no videos or terms, as an evaluation's steps take 2 MB" in said.one_warning()
    wandb_gym_bridge.configure(record_batch_megabytes=2)
    evaluate(toy(), envs=4000)
    assert sink.traces[-1].terms


@pytest.mark.parametrize("broken", ["arrays_of_step", "add_latest"])
def test_an_error_of_ours_is_one_warning_and_the_evaluation_is_the_same(mocker, said, broken):
    without = evaluate(toy())["eval/episode_reward"]
    wandb_gym_bridge.configure(record=True)
    mocker.patch.object(brax_evaluations.Evaluations, broken, side_effect=KeyError("oops"))
    assert (evaluate(toy())["eval/episode_reward"] == without).all()
    assert "Could not record the episodes of Toy (KeyError" in said.one_warning()


def test_envs_that_are_wrapped_in_another_order_are_one_warning(recording, said):
    from brax.envs.wrappers import training

    inner = training.EpisodeWrapper(toy().unwrapped, 12, 1)
    assert len(evaluate(training.VmapWrapper(inner))["eval/episode_reward"]) == 4
    assert "no EpisodeWrapper outside" in said.one_warning()
