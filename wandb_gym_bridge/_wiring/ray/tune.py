"""Tells Tune's trials the driver's settings, and that the driver's run is not theirs."""

import json
from typing import Any

import ray
from ray.experimental import internal_kv

from ..._core import patching, settings
from ..._transport.notices import notices
from ..._transport.ray.relay import RelayReader
from .. import launched

_ACTION = "pass the settings to Tune's trials"


def hook(controller: type) -> None:
    patching.wrap(controller, "__init__", patching.before(_tuning_begins, _ACTION))
    patching.wrap(controller, "cleanup", patching.after(_tuning_ends, _ACTION))


def hook_logger(module: Any) -> None:
    patching.wrap(module.WandbLoggerCallback, "setup", patching.before(_logger_is_used, _ACTION))
    patching.wrap(module._WandbLoggingActor, "run", patching.before(_logging_begins, _ACTION))


def adopt_settings() -> None:
    """In a trial, which need not have had our setup hook. What it gave to `configure` stays."""
    posted = internal_kv._internal_kv_get(_key())
    if posted:
        settings.adopt({**json.loads(posted), **settings.configured()})


def _tuning_begins(*_args: Any, **_kwargs: Any) -> None:
    if ray.is_initialized():
        internal_kv._internal_kv_put(_key(), json.dumps(settings.chosen()), overwrite=True)
    _tell_workers(is_tuning=True)


def _tuning_ends(*_args: Any, **_kwargs: Any) -> None:
    _tell_workers(is_tuning=False)


def _tell_workers(is_tuning: bool) -> None:
    relay = notices().relay
    if isinstance(relay, RelayReader):
        relay.is_tuning = is_tuning
        notices().post()


def _logger_is_used(*_args: Any, **_kwargs: Any) -> None:
    launched.note_run()


def _logging_begins(*_args: Any, **_kwargs: Any) -> None:
    """That actor steps no env, and would say that its run had no videos."""
    settings.adopt({"record": False, "monitor_all": False})


def _key() -> str:
    return f"wandb_gym_bridge:{ray.get_runtime_context().get_job_id()}"
