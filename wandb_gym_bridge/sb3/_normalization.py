"""`vec_normalize.json`: a `VecNormalize`'s statistics and settings, as docs/sb3.md has it."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecEnv, VecNormalize, unwrap_vec_normalize

from .._core import files

FILE_NAME = "vec_normalize.json"
VERSION = 1
_SWITCHES = ("norm_obs", "norm_reward")
_NUMBERS = ("clip_obs", "clip_reward", "gamma", "epsilon")
_NO_CLIP = ("clip_obs", "clip_reward")  # may be infinite, which JSON spells as null


def beside(model: Path) -> Path:
    """Where a model's statistics are."""
    stem = model.name.removesuffix(".zip")
    return model.with_name(FILE_NAME if model.name == "model.zip" else f"{stem}_{FILE_NAME}")


def save(normalizer: VecNormalize, path: Path) -> None:
    """Replace the file atomically. Statistics that are not finite raise `ValueError`."""
    settings: dict[str, Any] = {name: bool(getattr(normalizer, name)) for name in _SWITCHES}
    for name in _NUMBERS:
        value = float(getattr(normalizer, name))
        settings[name] = None if name in _NO_CLIP and value == np.inf else value
    observations: Any = vars(normalizer).get("obs_rms") if normalizer.norm_obs else None
    keyed = isinstance(observations, dict)
    settings["norm_obs_keys"] = list(observations) if keyed else None
    if keyed:
        observations = {key: _to_json(moments) for key, moments in observations.items()}
    elif observations is not None:
        observations = _to_json(observations)
    document = {
        "format_version": VERSION,
        "settings": settings,
        "obs_rms": observations,
        "ret_rms": _to_json(normalizer.ret_rms),
    }
    text = json.dumps(document, allow_nan=False) + "\n"
    files.write_whole(path, text.encode(), mode=0o666)  # whoever may read the model needs this


def load_vec_normalize(
    path: str | os.PathLike[str], venv: VecEnv, *, training: bool = False
) -> VecNormalize:
    """Wrap `venv` in the `VecNormalize` that `WandbCallback` saved beside a model.

    Args:
        path: The model, as given to `load`, or the file of its statistics.
        venv: A `VecEnv` with the training's spaces, and no `VecNormalize`.
        training: Go on updating the statistics, and normalize rewards as the training did.
            By default they are frozen, and rewards are left as they are.

    Returns:
        The `VecNormalize` around `venv`.

    Raises:
        FileNotFoundError: If there is no such file, or the model has no statistics beside it.
        TypeError: If `venv` is not a `VecEnv`.
        ValueError: For a file that is damaged or does not fit. It names the cause.

    Example:
        env = load_vec_normalize("logs/best_model.zip", make_vec_env("Pendulum-v1"))
        model = PPO.load("logs/best_model.zip", env)
    """
    if not isinstance(venv, VecEnv):
        raise TypeError("venv must be a VecEnv. Wrap a single env: DummyVecEnv([lambda: env]).")
    if unwrap_vec_normalize(venv):
        raise ValueError("venv already has a VecNormalize. Pass the env without it.")
    model = Path(path if os.path.isfile(path) else f"{os.fspath(path)}.zip")
    if zipfile.is_zipfile(model):
        path = beside(model)
    content = Path(path).read_bytes()
    try:
        return _restore(_parse(content), venv, training)
    except ValueError as error:
        raise ValueError(f"Cannot load {path}: {error}") from None


def _to_json(moments: RunningMeanStd) -> dict[str, Any]:
    return {name: np.asarray(getattr(moments, name)).tolist() for name in ("mean", "var", "count")}


def _parse(content: bytes) -> Any:
    if content.startswith(b"\x80"):
        raise ValueError("it is a pickle. If you trust it, use VecNormalize.load.")
    try:
        document = json.loads(content)  # given bytes, it allows for a byte-order mark
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is cut off, or is not JSON ({error}).") from None
    version = _field(document, "format_version", int)
    if version != VERSION:
        cure = " Upgrade wandb-gym-bridge." if version > VERSION else ""
        raise ValueError(f"it has format version {version}, and only {VERSION} is known.{cure}")
    return document


def _restore(document: Any, venv: VecEnv, training: bool) -> VecNormalize:
    stored = _field(document, "settings", dict)
    settings = {name: _field(stored, name, bool) for name in _SWITCHES}
    for name in _NUMBERS:
        unclipped = name in _NO_CLIP and stored.get(name, 0) is None
        settings[name] = np.inf if unclipped else float(_array(stored, name, (), signed=False))
    if not training:
        settings["norm_reward"] = False
    keys = _field(stored, "norm_obs_keys", list, type(None))
    # Everything is checked first, as wrapping can change the env's observation space.
    returns = _moments(document, "ret_rms", ())
    observations = _observations(document, keys, venv) if settings["norm_obs"] else None
    normalizer = VecNormalize(venv, training=training, norm_obs_keys=keys, **settings)
    normalizer.ret_rms = returns
    if observations is not None:
        normalizer.obs_rms = observations
    return normalizer


def _observations(document: Any, keys: list[str] | None, venv: VecEnv) -> Any:
    space = venv.observation_space
    if keys is None and isinstance(space, spaces.Box):
        return _moments(document, "obs_rms", space.shape)
    if keys is not None and isinstance(space, spaces.Dict):
        stored = _field(document, "obs_rms", dict)
        if all(isinstance(key, str) and key in space.spaces for key in keys):
            return {key: _moments(stored, key, space[key].shape) for key in keys}
    saved = "Box observations" if keys is None else f"Dict observations with the keys {keys}"
    raise ValueError(f"it is for {saved}, but the env has {space}.")


def _moments(parent: Any, name: str, shape: Any) -> RunningMeanStd:
    stored = _field(parent, name, dict)
    moments = RunningMeanStd(shape=shape)
    try:
        moments.mean = _array(stored, "mean", shape, signed=True)
        moments.var = _array(stored, "var", shape, signed=False)
        moments.count = float(_array(stored, "count", (), signed=False))
    except ValueError as error:
        raise ValueError(f"in {name}, {error}") from None
    return moments


def _array(parent: Any, name: str, shape: Any, *, signed: bool) -> Any:
    values = np.array(_field(parent, name, list, int, float), dtype=object)
    if values.shape != shape:  # first, as numpy cannot walk an array that is nested deeply
        raise ValueError(f"{name} has the shape {values.shape}, but the env needs {shape}.")
    if not all(type(value) in (int, float) for value in values.flat):
        raise ValueError(f"{name} holds something that is not a number.")
    if not all(abs(value) <= np.finfo(np.float64).max.item() for value in values.flat):
        raise ValueError(f"{name} holds a value that is not finite.")
    numbers = values.astype(np.float64)
    if not signed and (numbers < 0).any():
        raise ValueError(f"{name} holds a negative value.")
    return numbers


def _field(parent: Any, name: str, *types: type) -> Any:
    if not isinstance(parent, dict) or name not in parent:
        raise ValueError(f"{name} is missing.")
    if type(parent[name]) not in types:
        raise ValueError(f"{name} has the wrong type ({type(parent[name]).__name__}).")
    return parent[name]
