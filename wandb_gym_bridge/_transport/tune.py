"""Tune's trials need not have had our `ray.init`, so they get the settings from Ray's store."""

import json
import sys
from typing import Any

from .._core import patching, settings


def hook() -> None:
    post = patching.before(_post_settings, "pass the settings to Tune's trials")
    patching.wrap_when_imported(
        "ray.tune.execution.tune_controller", "TuneController.__init__", post
    )


def adopt_settings() -> None:
    """In a trial. What it gave to `configure` itself stays."""
    from ray.experimental import internal_kv

    posted = internal_kv._internal_kv_get(_key())
    if posted:
        settings.adopt({**json.loads(posted), **settings.configured()})


def _post_settings(*_args: Any, **_kwargs: Any) -> None:
    from ray.experimental import internal_kv

    if sys.modules["ray"].is_initialized():
        internal_kv._internal_kv_put(_key(), json.dumps(settings.chosen()), overwrite=True)


def _key() -> str:
    job_id = sys.modules["ray"].get_runtime_context().get_job_id()
    return f"wandb_gym_bridge:{job_id}"
