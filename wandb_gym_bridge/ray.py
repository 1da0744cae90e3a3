"""Videos from recorders in any Ray task or actor. Importing this loads Ray."""

import copy
import json
import os
import pkgutil
import uuid
from collections.abc import Callable
from typing import Any

import ray

from . import _lifecycle
from ._core import job_end, patching
from ._core.clip import Origin
from ._core.guard import guarded, warn
from ._transport.link import Link
from ._transport.notices import notices
from ._transport.ray_relay import RayChild, RelayReader

__all__ = ["init"]

_HOOK = "worker_process_setup_hook"
_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"  # where Ray notes a hook that is set
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set in a submitted job


def init(*args: Any, runtime_env: dict[str, Any] | None = None, **kwargs: Any) -> Any:
    """`ray.init`, after which the workers' recorders deliver to this process's run.

    The package must be installed on every node. Where it cannot reach the workers, as through
    Ray Client, this is plain `ray.init` with a warning.

    Args:
        *args: As for `ray.init`.
        runtime_env: As for `ray.init`. A setup hook of your own still runs.
        **kwargs: As for `ray.init`. Neither `job_config` nor `runtime_env` is changed.

    Returns:
        What `ray.init` returns.

    Example:
        wandb_gym_bridge.ray.init(num_cpus=4)
        wandb.init(monitor_gym=True)
    """
    writer = notices()
    if ray.is_initialized():  # Ray raises, or ignores the call
        if not writer.relay:
            warn(
                "Ray was already initialized, so its workers' videos are not uploaded. "
                "Call wandb_gym_bridge.ray.init() in place of the first ray.init()."
            )
        return ray.init(*args, runtime_env=runtime_env, **kwargs)
    name, is_hooked = uuid.uuid4().hex, False
    with guarded("connect to Ray's workers"):
        if job_config := kwargs.get("job_config"):
            kwargs["job_config"] = copy.copy(job_config)
            vars(kwargs["job_config"]).update(_copied(vars(job_config)))
            if _JOB not in os.environ:  # in a submitted job, Ray itself ignores job_config's
                runtime_env = runtime_env or job_config.runtime_env
        environment = _copied(runtime_env or {})
        if obstacle := _obstacle(args[0] if args else kwargs.get("address"), environment):
            warn(f"The videos of Ray's workers are not uploaded: {obstacle}")
        else:
            environment[_HOOK], is_hooked = _setup_hook(name, environment.get(_HOOK)), True
        runtime_env = environment or None
    context = ray.init(*args, runtime_env=runtime_env, **kwargs)
    if not is_hooked:
        return context
    with guarded("connect to Ray's workers"):
        writer.relay = RelayReader(name)
        writer.post()
        job_end.call_first_at_exit(_lifecycle.end_all)  # ahead of Ray's own exit handler
        patching.wrap(ray, "shutdown", patching.before(_close, "collect Ray's last videos"))
    return context


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    """Ray writes into the dicts and lists that it is given."""
    return {k: copy.copy(v) if isinstance(v, dict | list) else v for k, v in values.items()}


def _obstacle(address: str | None, environment: dict[str, Any]) -> str | None:
    if address in (None, "auto"):
        address = os.environ.get("RAY_ADDRESS")
    if "://" in (address or ""):
        return "Ray Client cannot carry our setup hook. Run the script on the cluster."
    submitted = json.loads(os.environ.get(_JOB, "{}")).get("runtime_env") or {}
    variables = [*(submitted.get("env_vars") or ()), *(environment.get("env_vars") or ())]
    if _HOOK in submitted or _HOOK_VARIABLE in variables:
        return (
            f"the job already has a {_HOOK}, and Ray allows one. "
            "Pass yours only to wandb_gym_bridge.ray.init, in runtime_env."
        )
    return None


def _close(*_args: Any, **_kwargs: Any) -> None:
    if notices().relay:
        _lifecycle.collect(lambda report: report["remote"])
        notices().relay = None


def _setup_hook(name: str, theirs: Callable[[], Any] | str | None) -> Callable[[], None]:
    origin = tuple(Origin.here())

    def set_up_worker() -> None:
        # Nothing of ours is in this closure, so a node without the package can still load it.
        try:
            from wandb_gym_bridge.ray import _join
        except ImportError as error:
            print(f"WARNING wandb_gym_bridge: {error}. Install wandb-gym-bridge on every node.")
        else:
            _join(name, origin)
        if theirs:
            (pkgutil.resolve_name(theirs) if isinstance(theirs, str) else theirs)()

    return set_up_worker


def _join(name: str, origin: tuple[int, ...]) -> None:
    with guarded("connect to the Ray driver"):
        RayChild(Link((), Origin(*origin), {}), name).install()
