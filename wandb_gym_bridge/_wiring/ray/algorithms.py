"""Under `record`, gives an RLlib algorithm's episodes their run and their steps."""

import functools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._core import patching, process_state, settings, training_step
from ..._core.clip import Origin
from ..._core.guard import guarded
from ..._core.patching import Function
from ..._transport import routing
from . import actor_classes, cluster

if TYPE_CHECKING:
    from .trial import Trial

_ACTION = "follow RLlib's training"
_STEPS = "num_env_steps_sampled_lifetime"
_JOIN_SECONDS = 30.0

_begun = process_state.part(weakref.WeakSet[Any])
_trials = process_state.part(weakref.WeakKeyDictionary[Any, "Trial"])


def hook(algorithm: type) -> None:
    actor_classes.wrap(algorithm, "step", patching.around(_step))
    actor_classes.wrap(algorithm, "evaluate", patching.before(_evaluating, _ACTION))
    actor_classes.wrap(algorithm, "restore_env_runners", patching.around(_restore))
    actor_classes.wrap(algorithm, "log_result", patching.after(_add_to_result, _ACTION))
    actor_classes.wrap(algorithm, "cleanup", patching.after(_end_trial, _ACTION))


def trial_of(algorithm: Any) -> "Trial | None":
    """What stands in for its run, if that is in Tune's logging actor."""
    return _trials().get(algorithm)


def begin(algorithm: Any) -> None:
    """Before it first samples. By then a trial has started its own run, if it has one."""
    if algorithm in _begun() or not settings.is_on("record"):
        return
    _begun().add(algorithm)
    if algorithm._storage and not routing.routes().targets:  # only Tune sets that
        from .trial import Trial

        _trials()[algorithm] = Trial(algorithm.logdir)
    for group in (algorithm.env_runner_group, algorithm.eval_env_runner_group):
        if group and group.num_remote_env_runners():
            _link(group, None)


def _link(group: Any, runners: Sequence[int] | None) -> None:
    """The setup hook may be missing, and leads to the driver even where the run is here."""
    relay = None if routing.parent() else cluster.open_relay()
    if relay:
        call = functools.partial(_joining(), relay.name, tuple(Origin.here()), settings.chosen())
        group.foreach_env_runner(
            call, local_env_runner=False, remote_worker_ids=runners, timeout_seconds=_JOIN_SECONDS
        )


def _joining() -> Function:
    def join(name: str, origin: tuple[int, int], chosen: dict[str, Any], _runner: Any) -> None:
        # Nothing of ours is in this closure: RLlib restarts a runner whose call fails.
        try:
            from wandb_gym_bridge._wiring.ray import cluster
        except Exception:
            return
        cluster.join(name, origin, chosen)

    return join


def _step(original: Function, algorithm: Any) -> Any:
    if not settings.is_on("record"):
        return original(algorithm)
    with guarded(_ACTION):
        begin(algorithm)
        training_step.progress().iteration_begins()
    result = original(algorithm)
    with guarded(_ACTION):
        training_step.progress().iteration_ends(int(result[_STEPS]))
    return result


def _evaluating(algorithm: Any, *_args: Any, **_kwargs: Any) -> None:
    begin(algorithm)
    progress = training_step.progress()
    if settings.is_on("record") and not progress.has_iterations:  # as before any training
        progress.iteration_ends(int(algorithm.metrics.peek(("env_runners", _STEPS), default=0)))


def _restore(original: Function, algorithm: Any, env_runner_group: Any) -> Any:
    restored = original(algorithm, env_runner_group)
    if restored and algorithm in _begun():
        with guarded(_ACTION):
            _link(env_runner_group, restored)
    return restored


def _add_to_result(algorithm: Any, result: dict[str, Any]) -> None:
    trial = trial_of(algorithm)
    if trial:
        result.update(trial.take())


def _end_trial(algorithm: Any) -> None:
    trial = _trials().pop(algorithm, None)
    if trial:
        trial.close()
