"""In the driver: gives each task, and each method of an actor, the phase of whoever calls it."""

from typing import Any

from ..._core import patching
from ..._core.threads import is_on_our_thread
from ..._transport import phase
from ..._transport.notices import notices
from ..._transport.ray.child import call_name

_ACTION = "tell Ray's workers of the evaluation"


def hook(ray: Any) -> None:
    function, handle = ray.remote_function.RemoteFunction, ray.actor.ActorHandle
    patching.wrap(function, "_remote", patching.before(_calling_function, _ACTION))
    patching.wrap(handle, "_actor_method_call", patching.before(_calling_method, _ACTION))


def _calling_function(function: Any, /, *_args: Any, **_kwargs: Any) -> None:
    _calling(call_name(None, function._function_name))


def _calling_method(actor: Any, /, method_name: str, *_args: Any, **_kwargs: Any) -> None:
    _calling(call_name(actor._actor_id.hex(), method_name))


def _calling(name: str) -> None:
    if notices().relay and not is_on_our_thread():
        phase.tell_workers(name, phase.is_evaluation())
