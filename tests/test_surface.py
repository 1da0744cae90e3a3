"""Everything public. Change a line only where users gain, with the step in CHANGELOG.md."""

import importlib
import inspect
import pkgutil
from importlib import metadata

import pytest

import wandb_gym_bridge
from wandb_gym_bridge._cli import main
from wandb_gym_bridge._core import settings

SETTINGS = {
    *("key", "monitor_all", "own_row", "gallery", "quiet", "disabled", "stream", "max_height"),
    *("min_interval", "max_megabytes", "remove_files", "best_worst_of"),
    *("record", "record_every", "record_every_steps", "record_envs", "record_camera"),
    *("no_upload_episodes", "upload_models"),
    *(
        "keep_megabytes",
        "no_curves",
        "record_budget",
        "record_batch_megabytes",
        "record_values",
        "record_return",
    ),
}


def calls(module_name):
    module = importlib.import_module(module_name)
    found = []
    for name in module.__all__:
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        found.append(f"{name}{inspect.Signature(bare)}")
    return found


def test_modules():
    names = {module.name for module in pkgutil.iter_modules(wandb_gym_bridge.__path__)}
    assert {name for name in names if not name.startswith("_")} == {"ray", "rllib", "sb3"}


def test_functions():
    assert calls("wandb_gym_bridge") == [
        "configure(**settings)",
        "episodes(*runs)",
        "evaluation()",
        "follow(env)",
        "install()",
        "log_poses(model, qpos, *, key=None, fps=30, episode_return=None, camera=None, "
        "mocap_pos=None, mocap_quat=None)",
        "log_video(video, *, key=None, fps=30, episode_return=None)",
        "monitor()",
        "page(*runs, episodes=())",
        "set_step(n)",
        "steps(run, episode)",
        "uninstall()",
        "video(run, episode, *, camera=None)",
        "watch(folder)",
    ]
    assert wandb_gym_bridge.__version__ == metadata.version("wandb-gym-bridge")


@pytest.mark.needs("stable-baselines3")
def test_sb3():
    assert calls("wandb_gym_bridge.sb3") == [
        "WandbCallback(verbose=0, model_save_path=None, model_save_freq=0, gradient_save_freq=0, "
        "log='all', *, max_silent_steps=10000, eval_env=None, eval_every=10000, "
        "eval_max_steps=None)",
        "load_vec_normalize(path, venv, *, training=False)",
    ]


@pytest.mark.needs("ray")
def test_ray():
    assert calls("wandb_gym_bridge.ray") + calls("wandb_gym_bridge.rllib") == [
        "init(*args, runtime_env=None, **kwargs)",
        "VideoCallback(*, every_n_iterations=1, env_runner_indices=None, env_indices=None, "
        "max_height=None, max_frames=10000, timeout_s=30.0, replay=False, evaluation_only=False)",
    ]


def test_settings():
    assert set(settings.KINDS) == SETTINGS
    assert {settings.variable(name) for name in SETTINGS} == {
        f"WANDB_GYM_BRIDGE_{name.upper()}" for name in SETTINGS
    }


def test_commands():
    flags = {
        name: {flag for parameter in command.params for flag in parameter.opts}
        for name, command in main.commands.items()
    }
    options = {f"--{name.replace('_', '-')}" for name in SETTINGS}
    assert flags == {
        "run": {"program", "arguments", "-m", "--watch", *options},
        "render": {
            *("names", "--first", "--last", "--best", "--worst", "--failures", "--step", "--env"),
            *(
                "--phase",
                "--list",
                "--camera",
                "--height",
                "--speed",
                "--no-strip",
                "--gif",
                "--out",
            ),
            *("--id", "--json", "--stills", "--trust", "--one-file"),
        },
        "view": {"names", "--port", "--host", "--allow-host", "--no-browser", "--trust"},
        "upload": {"folder", "--id", "--project", "--entity", "--dry-run"},
        "doctor": {"--json", "--env", "--record-envs"},
    }
