"""A stand-in for Isaac Lab, which needs a GPU. It has the names of that which the bridge reads."""

import types

import gymnasium as gym
import numpy as np
import torch

from .envs import Simulator

STEP_SECONDS = 0.25


class _Base:
    """As in Isaac Lab, `reset` is inherited from a class that is no gymnasium env."""

    def reset(self, seed=None, env_ids=None, options=None):
        chosen = np.zeros(self.simulator.envs, bool)
        chosen[slice(None) if env_ids is None else env_ids.numpy()] = True
        self.simulator.restart(chosen)
        return {"policy": torch.zeros(self.simulator.envs, 3)}, {}


def _members(module, **members):
    return {
        "__module__": f"isaaclab.envs.{module}",
        "num_envs": property(lambda env: env.simulator.envs),
        "max_episode_length": property(lambda env: env.simulator.limit),
        "step_dt": property(lambda _: STEP_SECONDS),
        **members,
    }


def _advance(env):
    reward, crashed, is_late, info = env.simulator.advance(np.ones(env.num_envs, bool))
    tensors = map(torch.as_tensor, (reward.astype(np.float32), crashed, is_late))
    return ({"policy": torch.zeros(env.num_envs, 3)}, *tensors), info


def manager_based(envs, as_dict):
    """Before Isaac Lab 2.2, `_term_dones` was a dict. In 2.2 it keeps an env's last ending."""

    def step(env, action):
        result, info = _advance(env)
        speed, effort = 2 * info["speed"] + 1 / 64, -info["effort"]
        rates = np.stack([speed, effort, 0 * speed], 1) / STEP_SECONDS
        env.reward_manager._step_reward[:] = torch.as_tensor(rates)
        dones = torch.stack([result[3], result[2]], 1)
        if as_dict:
            env.termination_manager._term_dones = {"time_out": dones[:, 0], "fall": dones[:, 1]}
        else:
            env.termination_manager._term_dones[dones.any(1)] = dones[dones.any(1)]
        return *result, {"log": {"Episode_Reward/speed": torch.tensor(1.0)}}

    env = type("ManagerBasedRLEnv", (_Base, gym.Env), _members("manager_based_rl_env", step=step))()
    env.simulator = Simulator(envs)
    env.reward_manager = types.SimpleNamespace(
        active_terms=["speed", "effort", "fall"], _step_reward=torch.zeros(envs, 3)
    )
    env.termination_manager = types.SimpleNamespace(
        active_terms=["time_out", "fall"], _term_dones=torch.zeros(envs, 2, dtype=torch.bool)
    )
    return env


def direct(envs):
    def step(env, action):
        result, _ = _advance(env)
        return *result, {"time_outs": result[3]}

    base = type("DirectRLEnv", (gym.Env,), _members("direct_rl_env", step=step, reset=_Base.reset))
    env = type("CartpoleEnv", (base,), {})()
    env.simulator = Simulator(envs)
    return env
