"""Hands the driver's settings to Tune's trials, which need not have had our `ray.init`."""

import json
import sys
from typing import Any

from .._core import patching, settings


def hook() -> None:
    post = patching.before(_post, "pass the settings to Tune's trials")
    patching.wrap_when_imported(
        "ray.tune.execution.tune_controller", "TuneController.__init__", post
    )


def adopt_settings() -> None:
    """In a trial. What it gave to `configure` itself stays."""
    from ray.experimental import internal_kv

    if posted := internal_kv._internal_kv_get(_key()):
        configured = settings.configured()
        configured.update({**json.loads(posted), **configured})


def _post(*_args: Any, **_kwargs: Any) -> None:
    from ray.experimental import internal_kv

    if sys.modules["ray"].is_initialized():
        internal_kv._internal_kv_put(_key(), json.dumps(settings.chosen()), overwrite=True)


def _key() -> str:
    return f"wandb_gym_bridge:{sys.modules['ray'].get_runtime_context().get_job_id()}"
