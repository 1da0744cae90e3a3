"""mjlab itself, on the CPU."""

import json
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge._record.episodes import labels
from wandb_gym_bridge._record.follow.batched import poses, rings

from ..record.envs import assert_alike, drawings, last_picture
from ..record.truth import Kept
from .envs import Offered, facts_of, steps_of

pytestmark = pytest.mark.needs("mjlab")
G1 = "Mjlab-Velocity-Flat-Unitree-G1"
# Beside the script, as `train` is run unedited. It is what a user's own wrapper would see.
PLAIN_LOOP = """
import atexit, hashlib, json, torch
from mjlab.rl import RslRlVecEnvWrapper
from mjlab.scripts.train import main

rewards, ended, seen, step = {}, [], hashlib.sha256(), RslRlVecEnvWrapper.step

def logged(wrapper, actions):
    result = observations, reward, dones, _ = step(wrapper, actions)
    seen.update(observations["actor"].numpy().tobytes() + torch.get_rng_state().numpy().tobytes())
    iteration = (wrapper.unwrapped.common_step_counter - 1) // 24
    for env in range(len(reward)):
        rewards.setdefault(env, []).append(reward[env].item())
        if dones[env]:
            ended.append([env, len(rewards[env]), sum(rewards.pop(env)), iteration])
    return result

RslRlVecEnvWrapper.step = logged
main()
json.dump({"ended": ended, "seen": seen.hexdigest()}, open("truth.json", "w"))
"""


def test_mjlabs_own_train_on_a_g1(scripts):
    arguments = scripts.write(PLAIN_LOOP, header=""), G1, "--gpu-ids", "None"
    arguments += "--env.scene.num-envs", "6", "--agent.max-iterations", "4"
    scripts.python(*arguments, env={"WANDB_RUN_ID": "plain"})
    without = json.loads(Path("truth.json").read_text())
    launcher = "-m", "wandb_gym_bridge", "run", "--record"
    scripts.python(*launcher, *arguments, warnings=[r"its command \(twist\)"])
    truth = json.loads(Path("truth.json").read_text())
    assert truth == without
    (folder,) = Path("wandb").glob(f"*{scripts.run_id}/episodes")
    found = Kept(folder)
    whole = [each for each in found.episodes if each.ending == "whole"]
    rows = sorted([each.env_index, each.steps, each.episode_return, each.step] for each in whole)
    assert np.array(rows) == pytest.approx(np.array(sorted(truth["ended"])))
    returns = [total for _, _, total, _ in truth["ended"]]
    assert found.tally.mean("return") == pytest.approx(np.mean(returns))
    assert "other" not in found.winners["worst"].terms
    captions = {upload.key: upload.caption for upload in scripts.stored.videos}
    assert re.match(f"{G1}, .*fell_over, terms .action_rate_l2", captions["videos/worst"])
    assert f"return {min(returns):.6g}" in captions["videos/worst"]
    assert "showing" not in captions["videos/worst"]


def cartpole(envs=3, seconds=0.5, events=(), render_mode=None, **settings):
    import mjlab.tasks  # noqa: F401
    from mjlab.envs import ManagerBasedRlEnv
    from mjlab.tasks.registry import load_env_cfg

    cfg = load_env_cfg("Mjlab-Cartpole-Swingup")
    cfg.scene.num_envs, cfg.episode_length_s, cfg.seed = envs, seconds, 0
    cfg.viewer.width, cfg.viewer.height, cfg.viewer.max_extra_envs = 480, 360, 0
    cfg.viewer.enable_shadows = cfg.viewer.enable_reflections = False
    cfg.events.update(events)
    vars(cfg).update(settings)
    return ManagerBasedRlEnv(cfg, "cpu", render_mode=render_mode)


def step(env, times=1):
    import torch

    for _ in range(times):
        result = env.step(torch.ones(env.num_envs, 1))
    return result


def recolouring(mode, **options):
    from mjlab.envs.mdp import dr
    from mjlab.managers import EventTermCfg, SceneEntityCfg

    poles = SceneEntityCfg("cartpole", geom_names=(".*pole.*", "cart"))
    params = {"asset_cfg": poles, "operation": "abs", "ranges": (0.0, 1.0), "axes": [0, 1, 2]}
    return {"colour": EventTermCfg(func=dr.geom_rgba, mode=mode, params=params, **options)}


@pytest.mark.parametrize(
    ("mode", "options"),
    [("reset", {}), ("startup", {}), ("interval", {"interval_range_s": (0.2, 0.2)})],
)
def test_a_picture_has_that_envs_own_model_as_it_then_was(monkeypatch, mode, options):
    monkeypatch.setattr(rings, "_MAX_BLOCK_ROWS", 25)
    env = cartpole(events=recolouring(mode, **options), render_mode="rgb_array")
    env.cfg.viewer.env_idx = 2
    offered, own = Offered(env), []
    env.reset()
    step(env, 30)
    for _ in range(3):  # each episode has 10 steps
        step(env, 9)
        own.append(env.render().astype(int))
        step(env)
    offered.episodes()
    traces = [each for each in offered.traces if each.env_index == 2][-3:]
    for trace, picture in zip(traces, own, strict=True):
        *_, before_the_last, _ = drawings(trace)
        assert_alike(before_the_last().astype(int), picture)
    other = next(each for each in reversed(offered.traces) if each.env_index == 0)
    assert other.states[-1].looks != traces[-1].states[-1].looks
    env.close()


def test_the_last_pose_is_that_before_the_reset():
    pictures = []
    for auto_reset in (False, True):
        env = cartpole(auto_reset=auto_reset, render_mode="rgb_array")
        offered = Offered(env)
        env.reset(seed=0)
        step(env, 10)
        pictures.append(env.render().astype(int))
        assert [each[1::2] for each in offered.facts()] == [(10, "truncated")] * 3
        env.close()
    assert_alike(last_picture(offered.traces[0]), pictures[0])
    assert np.abs(pictures[0] - pictures[1]).max() > 100


def test_resets_by_hand():
    env = cartpole(auto_reset=False)
    offered = Offered(env)
    env.reset()
    env.episode_length_buf[1] = 6
    for _ in range(20):
        _, _, terminated, truncated, _ = step(env)
        if len(ended := (terminated | truncated).nonzero()[:, 0]):
            env.reset(env_ids=ended)
    lengths = [(each.env_index, each.steps) for each in offered.episodes()]
    assert lengths == [(0, 10), (0, 10), (1, 4), (1, 10), (1, 6), (2, 10), (2, 10)]


def test_the_seconds_before_a_nan_of_an_env_that_keeps_only_those(said):
    from ..record.envs import attempt

    wandb_gym_bridge.configure(record_batch_megabytes=0.0025)
    env = cartpole(seconds=50)
    offered = Offered(env)
    env.reset()
    step(env, 40)
    env.sim.data.qvel[2] = float("nan")
    step(env)
    assert facts_of(offered.episodes())[2][1::2] == (40, "failure")
    (failed,) = offered.traces
    assert labels.how_it_ended(failed) == "then NaN in the pose"
    assert failed.error == "pose[0] is nan"
    first = steps_of(failed).first_step + 1
    assert 1 < first == failed.first_step < 40
    assert f"showing steps {first}-40" in attempt(failed).note
    assert "record_batch_megabytes=0.0025" in said.one_warning()


def test_a_step_takes_five_ops_and_waits_for_no_device():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Ops(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.names = []

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            self.names += [] if op.is_view else [op.__name__.partition(".")[0]]
            return op(*args, **kwargs or {})

    def ops_of_a_step(is_followed):
        env = cartpole(seconds=50)
        offered = Offered(env) if is_followed else None
        env.reset()
        step(env, 3)
        with Ops() as ops, pytest.MonkeyPatch.context() as patch:
            patch.setattr("wandb_gym_bridge._record.follow.batched.tracker.BLOCK_SECONDS", 1e9)
            step(env)
        return Counter(ops.names), offered

    ours = ops_of_a_step(True)[0] - ops_of_a_step(False)[0]
    assert ours == {"cat": 2, "amax": 2, "mul": 1}


def test_an_error_in_taking_a_pose_costs_one_warning(said, mocker):
    mocker.patch.object(poses.Poses, "varied_entries", side_effect=KeyError("oops"))
    env = cartpole()
    offered = Offered(env)
    env.reset()
    step(env, 5)
    assert not offered.episodes()
    assert "oops" in said.one_warning()


def test_a_release_with_other_private_names_costs_one_warning(said):
    env = cartpole()
    offered = Offered(env)
    env.reset()
    compute = env.termination_manager.compute

    def renamed():
        env.termination_manager._term_dones = vars(env.termination_manager).pop("_dones", dones)
        result = compute()
        env.termination_manager._dones = vars(env.termination_manager).pop("_term_dones")
        return result

    dones, env.termination_manager.compute = env.termination_manager._term_dones, renamed
    step(env, 5)
    assert not offered.episodes()
    assert "_term_dones" in said.one_warning()
