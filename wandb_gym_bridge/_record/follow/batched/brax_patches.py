"""The patches that see the real evaluations of Brax's trainers, also on Playground's envs.

An evaluation is one compiled function. While JAX traces it, each step's arrays are added to its
outputs, and they are taken out again before Brax sees those. The training is traced as before.
"""

import sys
import threading
import weakref
from types import ModuleType
from typing import Any

from ...._core import patching, process_state, settings, task_names
from ...._core.patching import Function
from .brax_evaluations import Evaluations

_KEY = "wandb_gym_bridge"


class _ThisThread(threading.local):
    evaluations: Evaluations | None = None  # whose compiled function is being called


_thread = _ThisThread()
_evaluators = process_state.part(weakref.WeakKeyDictionary[Any, Evaluations])


def hook(acting: ModuleType) -> None:
    wrappers = sys.modules["brax.envs.wrappers.training"]
    patching.wrap(wrappers.EpisodeWrapper, "step", patching.around(_episode_step))
    patching.wrap(acting, "actor_step", patching.around(_actor_step))
    patching.wrap(acting, "generate_unroll", patching.around(_generate_unroll))
    patching.wrap(acting.Evaluator, "__init__", patching.after(_made, "follow Brax's evaluation"))
    patching.wrap(acting.Evaluator, "run_evaluation", patching.around(_run_evaluation))


def _made(evaluator: Any, *_args: Any, **_kwargs: Any) -> None:
    if not settings.is_on("record"):
        return
    compiled = evaluator._generate_eval_unroll
    evaluations = _evaluators()[evaluator] = Evaluations()
    weakref.finalize(evaluator, evaluations.stop).atexit = False

    def unroll(*args: Any, **kwargs: Any) -> Any:
        try:
            _thread.evaluations = evaluations
            state = compiled(*args, **kwargs)
        finally:
            _thread.evaluations = None
        evaluations.steps = state.info.pop(_KEY, None)
        return state

    evaluator._generate_eval_unroll = unroll


def _run_evaluation(original: Function, evaluator: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Our work comes after it, or that would be in the times which it reports."""
    metrics = original(evaluator, *args, **kwargs)
    evaluations = _evaluators().get(evaluator)
    if evaluations and not evaluations.has_given_up and settings.is_on("record"):
        with evaluations.guard():
            if evaluations.steps is None:
                raise RuntimeError("its evaluation did not call generate_unroll and actor_step")
            evaluations.add_latest()
    return metrics


def _generate_unroll(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    evaluations = _thread.evaluations
    if evaluations is None:
        return original(*args, **kwargs)
    with evaluations.guard():
        evaluations.env, evaluations.length = args[0], kwargs["unroll_length"]
        simulator = evaluations.env.unwrapped
        evaluations.name = task_names.by_env().get(simulator) or type(simulator).__name__
    result = original(*args, **kwargs)
    if not evaluations.has_given_up:
        with evaluations.guard():
            state, transitions = result
            state.info[_KEY] = transitions.extras.pop(_KEY)
    return result


def _actor_step(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    result = original(*args, **kwargs)
    evaluations = _thread.evaluations
    if evaluations and not evaluations.has_given_up:
        with evaluations.guard():
            _, transition = result
            transition.extras[_KEY] = evaluations.arrays_of_step(transition.action)
    return result


def _episode_step(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    state = original(*args, **kwargs)
    if evaluations := _thread.evaluations:
        with evaluations.guard():  # the wrappers further out write into its dicts
            evaluations.state = state.replace(info=dict(state.info), metrics=dict(state.metrics))
    return state
