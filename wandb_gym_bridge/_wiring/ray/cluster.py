"""Links a Ray job's workers to the driver, and collects from them before they end."""

import copy
import importlib
import json
import os
import pkgutil
import time
from collections.abc import Callable
from typing import Any

import ray

from ..._core import job_end, patching, process_state, settings
from ..._core.clip import Origin, new_id
from ..._core.guard import guarded, warn
from ..._core.patching import Function
from ..._core.threads import is_on_our_thread
from ..._transport import routing
from ..._transport.link import Link
from ..._transport.notices import notices
from ..._transport.ray.board import ACTORS, LACKING, NAMESPACE
from ..._transport.ray.child import RayChild
from ..._transport.ray.relay import RelayReader
from .. import lifecycle

HAND_OVER_SECONDS = 10.0  # for an actor that is about to be killed
_ACTION = "connect to Ray's workers"
_INSTALL_HERE = "Install wandb-gym-bridge in the Python that Ray runs on this node."
_HOOK = "worker_process_setup_hook"
_HOOK_VARIABLE = "__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR"  # where Ray notes a hook that is set
_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set in a submitted job
_TOO_LATE = (
    "Ray was initialized before record was switched on, so record cannot reach its tasks and "
    "actors. Switch it on before ray.init(), as `wandb-gym-bridge run --record` does."
)


class _Wish:
    def __init__(self) -> None:
        self.is_only_for_rllib = False  # that `record` is on


_wish = process_state.part(_Wish)


def hook(module: Any) -> None:
    patching.wrap(module, "init", patching.around(_init_under_record))
    patching.wrap(module, "kill", patching.before(_dismiss, "collect an actor's last videos"))
    patching.wrap(module, "shutdown", patching.before(_close, "collect Ray's last videos"))
    if settings.is_on("record"):
        record_is_on()


def init(original: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`ray.init` with our setup hook, where one can be added."""
    name = ""
    with guarded(_ACTION):
        options = _own_copy(kwargs)
        environment = options["runtime_env"]
        obstacle = _obstacle(args[0] if args else options.get("address"), environment)
        if obstacle:
            warn(f"The videos of Ray's workers are not uploaded: {obstacle}")
        else:
            relay_name = new_id()
            environment[_HOOK] = _setup_hook(relay_name, environment.get(_HOOK))
            name = relay_name
            kwargs = options
    context = original(*args, **kwargs)
    if name:
        open_relay(name)
    return context


def open_relay(name: str = "") -> RelayReader | None:
    """This process's own, which workers may then join. None if that fails."""
    relay = notices().relay
    if isinstance(relay, RelayReader):
        return relay
    with guarded(_ACTION, cure=_INSTALL_HERE):
        relay = RelayReader(name or new_id())
        relay.wait_until_started()
        notices().relay = relay
        notices().post()
        job_end.call_first_at_exit(_close_at_exit)  # ahead of Ray's own exit handler
        return relay
    return None


def join(name: str, origin: tuple[int, int], chosen: dict[str, Any]) -> None:
    """In a worker. From now on it sends to the process that has that relay."""
    with guarded("connect to the Ray driver"):
        joined = routing.routes().parent
        if not (isinstance(joined, RayChild) and joined.name == name):
            child = RayChild(Link((), Origin(*origin), chosen), name)
            child.install()
            child.target()  # the settings may have changed since
            if routing.routes().has_children:
                child.expect_child()


def forget_workers() -> None:
    """Once they have stopped. Ray's store would keep what we told them for good."""
    relay = notices().relay
    if isinstance(relay, RelayReader):
        relay.board.clear()


def is_worker() -> bool:
    return "RAY_RAYLET_PID" in os.environ


def record_is_on() -> None:
    """After any change to the settings."""
    if is_on_our_thread():
        return  # our threads import nothing
    if routing.far_parent():  # it may have no env itself, and send only for its children
        importlib.import_module("wandb_gym_bridge._record.relay.sending")
    elif ray.is_initialized() and not (notices().relay or is_worker() or _wish().is_only_for_rllib):
        warn(_TOO_LATE)


def switch_record_on_for_rllib() -> None:
    """An algorithm links its own runners, so Ray may have been initialized already."""
    if not settings.is_on("record"):
        _wish().is_only_for_rllib = True
        lifecycle.configure({"record": True})


def _init_under_record(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Ray calls it too, when it starts by itself at its first use."""
    if not settings.is_on("record") or ray.is_initialized():
        return original(*args, **kwargs)
    return init(original, args, kwargs)


def _own_copy(kwargs: dict[str, Any]) -> dict[str, Any]:
    """With the `runtime_env` that Ray would use. It writes into what it is given."""
    options = dict(kwargs)
    environment = options.get("runtime_env")
    job_config = options.get("job_config")
    if job_config:
        options["job_config"] = copy.copy(job_config)
        vars(options["job_config"]).update(_copied(vars(job_config)))
        if _JOB not in os.environ:  # in a submitted job, Ray itself ignores job_config's
            environment = environment or job_config.runtime_env
    options["runtime_env"] = _copied(environment or {})
    return options


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    return {k: copy.copy(v) if isinstance(v, dict | list) else v for k, v in values.items()}


def _obstacle(address: str | None, environment: dict[str, Any]) -> str | None:
    if address in (None, "auto"):
        address = os.environ.get("RAY_ADDRESS")
    if "://" in (address or ""):
        return "Ray Client cannot carry our setup hook. Run the script on a node of the cluster."
    submitted = json.loads(os.environ.get(_JOB, "{}")).get("runtime_env") or {}
    variables = [*(submitted.get("env_vars") or ()), *(environment.get("env_vars") or ())]
    if _HOOK in submitted or _HOOK_VARIABLE in variables:
        return (
            f"the job already has a {_HOOK}, and Ray allows one. Take yours out of the "
            "submitted job, and give it in the runtime_env of the script's own init call."
        )
    return None


def _setup_hook(name: str, theirs: Callable[[], Any] | str | None) -> Callable[[], None]:
    origin = tuple(Origin.here())
    chosen = settings.chosen()
    namespace = NAMESPACE
    key = f"{name}/{LACKING}"

    def set_up_worker() -> None:
        # Nothing of ours is in this closure, so a node without the package can still load it.
        try:
            from wandb_gym_bridge._wiring.ray.cluster import join
        except Exception as error:
            import contextlib
            import pickle

            from ray.experimental.internal_kv import _internal_kv_put

            with contextlib.suppress(Exception):
                address: Any = ray.util.get_node_ip_address
                fault = address(), f"{type(error).__name__}: {error}"
                _internal_kv_put(key, pickle.dumps(fault), namespace=namespace)
        else:
            join(name, (origin[0], origin[1]), chosen)
        if theirs:
            function = pkgutil.resolve_name(theirs) if isinstance(theirs, str) else theirs
            function()

    return set_up_worker


def _dismiss(actor: Any, **_kwargs: Any) -> None:
    """An idle actor answers a call at once. In a busy one, our thread finds the request."""
    if not isinstance(actor, ray.actor.ActorHandle):
        return
    key = ACTORS + actor._actor_id.hex()
    for end in (notices().relay, routing.routes().parent):
        if isinstance(end, RelayReader | RayChild) and end.board.get(key) is not None:
            end.board.put(key, True)
            call: Any = actor.__ray_call__.remote(_hand_over)
            deadline = time.monotonic() + HAND_OVER_SECONDS
            while end.board.get(key) and time.monotonic() < deadline:
                is_over, _ = ray.wait([call], timeout=0.05)
                if is_over:  # or the actor is dead
                    break
            end.board.remove(key)


def _hand_over(_actor: object) -> None:
    with guarded("hand over a worker's last videos"):
        child = routing.routes().parent
        if isinstance(child, RayChild):
            child.hand_over()


def _close(*_args: Any, **_kwargs: Any) -> None:
    relay = notices().relay
    if not isinstance(relay, RelayReader) or is_worker():
        return
    try:
        lifecycle.collect(lambda report: report["remote"])
        if settings.is_on("record"):
            from ..._record.relay import receiving

            for target in routing.routes().targets:
                receiving.fetch(target)
        relay.warn_of_lacking_nodes()
        forget_workers()
    finally:
        notices().relay = None


def _close_at_exit() -> None:
    if notices().relay and not is_worker():
        lifecycle.end_all()
        with guarded(_ACTION):
            _close()
