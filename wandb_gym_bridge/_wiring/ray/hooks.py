"""The patches on Ray, Tune and RLlib, each applied when the script imports that part."""

import re
import sys
from types import ModuleType

from ..._core import patching, settings
from ..._core.guard import guarded, warn

_OLDEST = (2, 42)  # the first whose `Algorithm` has all that we hook
_RUNNERS = {
    "ray.rllib.env.single_agent_env_runner": "SingleAgentEnvRunner",
    "ray.rllib.env.multi_agent_env_runner": "MultiAgentEnvRunner",
    "ray.rllib.evaluation.rollout_worker": "RolloutWorker",  # of the old API stack
}


def hook() -> None:
    patching.when_imported("ray", _hook_ray)
    patching.when_imported("ray.tune.execution.tune_controller", _hook_tune)
    patching.when_imported("ray.air.integrations.wandb", _hook_tunes_logger)
    patching.when_imported("ray.rllib", _check_rllib)
    patching.when_imported("ray.rllib.algorithms.algorithm", _hook_rllib)
    for module in _RUNNERS:
        patching.when_imported(module, _hook_runner)


def settings_changed() -> None:
    cluster = sys.modules.get(f"{__package__}.cluster")  # it is loaded with Ray
    if cluster and patching.active and settings.is_on("record"):
        cluster.record_is_on()


def _upgrade() -> str:
    """The cure for a Ray that is too old. Empty for any other."""
    version = sys.modules["ray"].__version__
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= _OLDEST:
        return ""
    return f"Ray {version} is too old: install Ray {_OLDEST[0]}.{_OLDEST[1]} or later."


def _check_rllib(_module: ModuleType) -> None:
    if cure := _upgrade():
        warn(f"record and VideoCallback do not support this RLlib. {cure}")


def _hook_ray(ray: ModuleType) -> None:
    with guarded("hook", "ray", _upgrade()):
        from . import cluster, pickling, remote_calls

        cluster.hook(ray)
        pickling.hook(ray)
        remote_calls.hook(ray)


def _hook_tune(module: ModuleType) -> None:
    from . import tune

    tune.hook(module.TuneController)


def _hook_tunes_logger(module: ModuleType) -> None:
    from . import tune

    tune.hook_logger(module)


def _hook_rllib(module: ModuleType) -> None:
    from . import algorithms

    if not _upgrade():
        algorithms.hook(module.Algorithm)


def _hook_runner(module: ModuleType) -> None:
    from . import runners

    runners.hook(getattr(module, _RUNNERS[module.__name__]))
