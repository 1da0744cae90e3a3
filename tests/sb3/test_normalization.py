"""`vec_normalize.json`."""

import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from wandb_gym_bridge.sb3 import WandbCallback, load_vec_normalize
from wandb_gym_bridge.sb3._normalization import save

from ..support.envs import Tiny
from .models import AtStep, make

pytestmark = pytest.mark.needs("stable-baselines3")
VERSION_1 = Path(__file__).with_name("vec_normalize_v1.json")  # never rewrite it
PATH = Path("vec_normalize.json")


class Keyed(Tiny):
    observation_space = gym.spaces.Dict(a=Tiny.observation_space, b=Tiny.observation_space)

    def _observe(self):
        return {"a": super()._observe(), "b": super()._observe()}


def venv(env=Tiny):
    envs = DummyVecEnv([env])
    envs.seed(0)
    return envs


def trajectory(env, steps=7):
    seen = [env.reset()]
    for _ in range(steps):
        seen.append(env.step(np.array([0]))[:2])
    return pickle.dumps(seen)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Tiny, {"clip_obs": 1.25, "gamma": 0.9, "epsilon": 1e-3}),
        (Tiny, {"norm_obs": False}),
        (Tiny, {"norm_reward": False, "clip_obs": np.inf}),
        (Keyed, {}),
        (Keyed, {"norm_obs_keys": ["b"]}),
        (Keyed, {"norm_obs": False}),
    ],
)
def test_training_goes_on_bit_for_bit(env, options):
    original = VecNormalize(venv(env), **options)
    trajectory(original)
    save(original, PATH)
    original.venv = venv(env)
    assert trajectory(load_vec_normalize(PATH, venv(env), training=True)) == trajectory(original)


def test_the_version_1_file_loads_frozen_with_known_values():
    env = load_vec_normalize(VERSION_1, venv())
    env.reset()
    assert env.step(np.array([0]))[1].tolist() == [2.5]
    assert env.normalize_obs(np.array([1, 1], np.float32)).tolist() == [
        0.160140261054039,
        1.3448840379714966,
    ]


def test_this_stack_writes_what_version_1_holds():
    save(load_vec_normalize(VERSION_1, venv(), training=True), PATH)
    assert json.loads(PATH.read_text()) == json.loads(VERSION_1.read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_crlf(encoding):
    PATH.write_text(
        json.dumps(json.loads(VERSION_1.read_text()), indent=1), encoding, newline="\r\n"
    )
    assert load_vec_normalize(PATH, venv()).obs_rms.count == pytest.approx(8.0001)


def edited(*path, to):
    document = node = json.loads(VERSION_1.read_text())
    for name in path[:-1]:
        node = node[name]
    node[path[-1]] = to
    return json.dumps(document).encode()


DAMAGE = {
    r"shape \(3,\), but the env needs \(2,\)": lambda: edited("obs_rms", "mean", to=[0, 0, 0]),
    "cut off": lambda: VERSION_1.read_bytes()[:-30],
    "is not JSON": lambda: b"",
    "in obs_rms, var holds a value that is not finite": lambda: edited(
        "obs_rms", "var", 0, to=np.nan
    ),
    "gamma holds a value that is not finite": lambda: edited("settings", "gamma", to=10**400),
    r"var has the shape \(1, 1,": lambda: edited(
        "obs_rms", "var", to=json.loads("[" * 40 + "1" + "]" * 40)
    ),
    "negative": lambda: edited("ret_rms", "var", to=-1),
    "not a number": lambda: edited("obs_rms", "mean", 0, to="1.5"),
    "norm_obs has the wrong type": lambda: edited("settings", "norm_obs", to="false"),
    "version 2.*Upgrade": lambda: edited("format_version", to=2),
    "format_version is missing": lambda: b"[]",
    "for Dict observations": lambda: edited("settings", "norm_obs_keys", to=["a"]),
    "pickle": lambda: pickle.dumps({}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_file_names_the_cause(cause):
    PATH.write_bytes(DAMAGE[cause]())
    with pytest.raises(ValueError, match=f"vec_normalize.json: .*{cause}"):
        load_vec_normalize(PATH, venv())


def test_an_unfit_env_names_the_cause():
    with pytest.raises(ValueError, match="for Box observations"):
        load_vec_normalize(VERSION_1, venv(Keyed))
    with pytest.raises(ValueError, match="already has a VecNormalize"):
        load_vec_normalize(VERSION_1, VecNormalize(venv()))
    with pytest.raises(TypeError, match="DummyVecEnv"):
        load_vec_normalize(VERSION_1, Tiny())


def test_the_statistics_travel_with_the_model(runs, run, said):
    env = VecNormalize(venv(lambda: Monitor(Tiny())))
    callback = WandbCallback(model_save_path="models", model_save_freq=4)
    PPO("MlpPolicy", env, n_steps=8, batch_size=8).learn(8, callback=callback)
    env.ret_rms.var = np.nan
    callback.save_model()  # keeps the last good file
    assert "will not work without these statistics" in said.one_warning()
    files = runs.finish(run).files
    assert sorted(file.name for file in Path("models").iterdir()) == ["model.zip", PATH.name]
    assert "model.zip" in files
    PATH.write_bytes(files[PATH.name])
    assert load_vec_normalize(PATH, venv()).obs_rms.mean.tolist() == env.obs_rms.mean.tolist()


@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
def test_other_callbacks_models_get_the_statistics_of_their_moment(runs, run, order):
    def normalized(**options):
        return VecNormalize(venv(lambda: Monitor(Tiny(**options))))

    means = {}

    def note(model):
        means[model.num_timesteps] = model.get_vec_normalize_env().obs_rms.mean.tolist()

    def loaded(path):
        return load_vec_normalize(path, venv()).obs_rms.mean.tolist()

    # An evaluation takes two resets, so the second of the four is the best.
    judge = normalized(rewards=(1, 0, 9, 0, 2, 0, 3, 0))
    theirs = [
        EvalCallback(judge, n_eval_episodes=1, eval_freq=4, best_model_save_path="logs", verbose=0),
        CheckpointCallback(6, "logs"),
        *(AtStep(step, note) for step in (6, 8, 12, 16)),
    ]
    callbacks = [WandbCallback(model_save_path="logs"), *theirs][::order]
    make(PPO, normalized()).learn(16, callbacks)
    assert len(set(map(tuple, means.values()))) == 4
    steps = {"rl_model_6_steps.zip": 6, "best_model.zip": 8, "rl_model_12_steps": 12, "model": 16}
    assert {name: loaded(f"logs/{name}") for name in steps} == {
        name: means[step] for name, step in steps.items()
    }

    files = runs.finish(run).files
    assert not [name for name in files if name.startswith("rl_model")]
    for name in ("best_model.zip", "best_model_vec_normalize.json"):
        Path(name).write_bytes(files[name])
    assert (PPO.load("best_model.zip").num_timesteps, loaded("best_model.zip")) == (8, means[8])


def test_without_model_save_path_statistics_are_written_but_nothing_is_uploaded(runs, run):
    model = make(PPO, VecNormalize(venv(lambda: Monitor(Tiny()))))
    judge = VecNormalize(venv(lambda: Monitor(Tiny())))
    model.learn(8, [WandbCallback(), EvalCallback(judge, eval_freq=4, best_model_save_path=".")])
    assert load_vec_normalize("best_model.zip", venv()).obs_rms.count == pytest.approx(5.0001)
    assert not [name for name in runs.finish(run).files if "model" in name]


def test_a_model_is_never_given_the_statistics_of_another():
    PATH.write_bytes(VERSION_1.read_bytes())
    make(PPO).save("best_model")
    with pytest.raises(FileNotFoundError, match="best_model_vec_normalize"):
        load_vec_normalize("best_model.zip", venv())
