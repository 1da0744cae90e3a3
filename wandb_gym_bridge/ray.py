"""Videos from recorders in any Ray task or actor. Importing this loads Ray."""

from typing import Any

import ray

from ._core import settings
from ._core.guard import warn
from ._transport.notices import notices
from ._wiring.ray import cluster

__all__ = ["init"]


def init(*args: Any, runtime_env: dict[str, Any] | None = None, **kwargs: Any) -> Any:
    """`ray.init`, after which the workers' recorders deliver to this process's run.

    Under `record`, plain `ray.init` does the same. The package must be installed on every node.
    Where it cannot reach the workers, as through Ray Client, this is plain `ray.init` with a
    warning.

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
    kwargs["runtime_env"] = runtime_env
    if ray.is_initialized():  # Ray raises, or ignores the call
        if not notices().relay:
            warn(
                "Ray was already initialized, so its workers' videos are not uploaded. "
                "Call wandb_gym_bridge.ray.init() in place of the first ray.init()."
            )
    elif not settings.is_on("record"):
        return cluster.init(ray.init, args, kwargs)
    return ray.init(*args, **kwargs)
