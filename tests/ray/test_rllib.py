import functools
import os
import pickle
from pathlib import Path

import pytest
from ray.rllib.algorithms.impala import IMPALAConfig
from ray.rllib.callbacks.callbacks import RLlibCallback

from wandb_gym_bridge.rllib import VideoCallback

from ..support import video
from ..support.envs import FPS
from .algorithms import WHOLE, configured, extremes, ranked, train
from .envs import TwoAgents, stall, take_lines

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]


def test_runners_on_a_second_raylet_and_their_failures(cluster, runs, run, said, build):
    """ray #45149 and #50186. One test, as starting runners is slow."""
    config = configured(functools.partial(VideoCallback, timeout_s=3)).env_runners(
        num_env_runners=2, num_envs_per_env_runner=2, custom_resources_per_env_runner={"far": 1}
    )
    algorithm = build(config.fault_tolerance(delay_between_env_runner_restarts_s=0))
    group = algorithm.env_runner_group
    folders = group.foreach_env_runner(lambda _: os.environ["TMPDIR"], local_env_runner=False)
    assert folders == [cluster.far_folder] * 2
    counted = train(algorithm, run, 3)
    stored = runs.finish(run)
    assert ranked(stored) == extremes(counted)
    assert stored.metrics == [(n, {"iteration": n}) for n in (1, 2, 3)]
    assert all(upload.shades == WHOLE for upload in stored.videos)
    assert video.decode(stored.videos[0].data)[0]["fps"] == FPS

    run = runs.init()
    group.foreach_env_runner(
        stall, local_env_runner=False, remote_worker_ids=[2], timeout_seconds=0
    )
    algorithm.callbacks[0].on_train_result(algorithm=algorithm, result={})
    assert "env runners [2] are lost" in said.one_warning()
    runs.finish(run)

    run = runs.init()
    Path("die").touch()
    train(algorithm, run, 2)
    assert "env runners [2] are lost" in said.one_warning()
    assert {step for step, _ in ranked(runs.finish(run))} == {4, 5}


def test_no_remote_runners_beside_the_users_callback(runs, run, build):
    class Mine(RLlibCallback):
        def on_train_result(self, *, result, **_):
            result["mine"] = True

    algorithm = build(configured([Mine, VideoCallback]))
    counted = train(algorithm, run, 2)
    stored = runs.finish(run)
    assert ranked(stored) == extremes(counted)
    assert all(upload.shades == WHOLE for upload in stored.videos)
    assert stored.videos[0].caption.startswith("iteration-1.mp4, 8 frames, worker 0, return ")
    run = runs.init()
    assert algorithm.train()["mine"]


def test_samples_hold_no_frames(run, build):
    sizes = [
        len(pickle.dumps(build(configured(callback, size=(200, 200))).env_runner.sample()))
        for callback in (VideoCallback, RLlibCallback)
    ]
    assert sizes[0] < sizes[1] + 1000


def test_options(runs, run, build):
    options = {"every_n_iterations": 2, "env_indices": [1], "max_height": 8, "max_frames": 3}
    config = configured(functools.partial(VideoCallback, **options))
    algorithm = build(config.env_runners(num_envs_per_env_runner=2))
    renders, counted = [], []
    for _ in range(4):
        counted += train(algorithm, run, 1)
        renders.append(len(take_lines(Path("renders"))))
    assert renders[0::2] == [0, 0]
    assert all(0 < count <= 3 * 3 for count in renders[1::2])  # one sub-env's three episodes
    stored = runs.finish(run)
    assert {step for step, _ in ranked(stored)} == {2, 4}
    assert all(score in counted[step - 1] for (step, _), score in ranked(stored).items())
    upload = stored.videos[0]
    assert (upload.shades, video.decode(upload.data)[0]["size"]) == ([0, 1, 2], (8, 8))
    assert "cut short" in upload.caption


def test_a_runner_that_is_not_chosen_renders_nothing(runs, run, said, build):
    algorithm = build(configured(functools.partial(VideoCallback, env_runner_indices=[1])))
    train(algorithm, run, 1)
    assert (runs.finish(run).videos, take_lines(Path("renders"))) == ([], [])
    assert "every_n_iterations and indices" in said.lines[0]
    train(algorithm, second := runs.init(monitor_gym=True), 1)
    runs.finish(second)
    assert "every_n_iterations and indices" in said.lines[1]


def test_an_episode_longer_than_an_iteration_still_shows(runs, run, build):
    config = configured(functools.partial(VideoCallback, every_n_iterations=2), length=60)
    train(build(config), run, 4)
    assert [len(upload.shades) for upload in runs.finish(run).videos] == [61]


@pytest.mark.parametrize("option", [{"max_frames": 0}, {"env_indices": 0}, {"env_indices": "0"}])
def test_a_bad_option_raises(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        VideoCallback(**option)


@pytest.mark.parametrize("only", [False, True])
def test_evaluation_has_its_own_keys_and_can_be_asked_for_alone(runs, run, build, only):
    config = configured(functools.partial(VideoCallback, evaluation_only=only)).evaluation(
        evaluation_interval=1,
        evaluation_duration=3,
        evaluation_config={"env_config": {"length": 2}},
    )
    train(build(config), run, 1)
    lengths = {upload.key: len(upload.shades) for upload in runs.finish(run).videos}
    assert lengths == {
        **({} if only else {"videos/best": 8, "videos/worst": 8}),
        "eval/videos/best": 3,
        "eval/videos/worst": 3,
    }
    assert (len(take_lines(Path("renders"))) < 40) is only


def test_multi_agent(runs, run, build):
    config = configured(env=TwoAgents, num_agents=2)
    config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    counted = train(build(config), run, 2)
    totals = [list(map(sum, zip(returns[::2], returns[1::2], strict=True))) for returns in counted]
    stored = runs.finish(run)
    assert ranked(stored) == extremes(totals)
    assert stored.videos[0].shades == WHOLE


def test_an_asynchronous_algorithm(runs, run, build):
    config = configured(config_class=IMPALAConfig).env_runners(num_env_runners=1)
    algorithm = build(config.reporting(min_sample_timesteps_per_iteration=40))
    for _ in range(3):
        algorithm.train()
    counted = {int(line) for line in take_lines(Path("returns"))}
    stored = runs.finish(run)
    assert {upload.key for upload in stored.videos} == {"videos/best", "videos/worst"}
    assert set(ranked(stored).values()) <= counted
    assert all(upload.shades == WHOLE for upload in stored.videos)


def test_an_env_with_no_render_mode_is_given_one_for_the_call(runs, run, build):
    algorithm = build(configured(render_mode=None))
    train(algorithm, run, 1)
    assert [upload.shades for upload in runs.finish(run).videos] == [WHOLE] * 2
    assert algorithm.env_runner.env.unwrapped.envs[0].unwrapped.render_mode is None


def test_without_a_run(said, build):
    build(configured()).train()
    assert "no run to go to" in said.one_warning()
