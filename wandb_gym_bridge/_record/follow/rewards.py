"""What an env's wrappers make of its rewards: a number of a vector, or terms of their own."""

import inspect
import itertools
import math
from typing import Any

import numpy as np

from ..apis.generic import Step
from ..episodes.step_arrays import Column
from ..traces.observations import as_float
from ..traces.trace import Trace
from .infos import MAX_KEYS, as_text
from .state import UnderWay
from .step_log import NONE_KNOWN, KnownWeights
from .terms.objectives import Objectives
from .terms.of_wrappers import WrapperTerms

NO_SCALAR = (
    "{} gives a vector of rewards, and its return is their plain sum, which also ranks its "
    "episodes. To weigh them, wrap it in a RewardWrapper that returns one number."
)
_MAX_OBJECTIVES = 32
_OBJECTIVES = [f"objective {number}" for number in range(_MAX_OBJECTIVES)]


def has_objectives(env: Any) -> bool:
    """As MO-Gymnasium's envs declare. Other envs' vectors hold a reward for each agent."""
    return inspect.getattr_static(env, "reward_space", None) is not None


def objectives_in(reward: Any) -> Column:
    return np.array(np.ravel(reward)[:_MAX_OBJECTIVES], np.float64)


def with_objectives(info: Any, objectives: Column) -> dict[Any, Any]:
    named = dict(zip(_OBJECTIVES, objectives.tolist(), strict=False))
    return {**named, **(info if isinstance(info, dict) else {})}


class Shaping:
    """For one env."""

    def __init__(self) -> None:
        self._by_wrapper: dict[int, WrapperTerms] = {}
        self._objectives = Objectives()

    @property
    def weights(self) -> KnownWeights:
        if not (self._by_wrapper or self._objectives.weights):
            return NONE_KNOWN
        objectives = zip(_OBJECTIVES, self._objectives.weights, strict=False)
        return KnownWeights(
            objectives={name: weight for name, weight in objectives if weight},
            of_wrappers={
                n: w for each in self._by_wrapper.values() for n, w in each.weights.items()
            },
        )

    def note(self, episode: UnderWay, trace: Trace, wrapper: Any, step: Step, inner: float) -> None:
        """A wrapper has returned that step, and was given the reward `inner`."""
        _, reward, _, _, info = step
        if not (episode.log and episode.log.steps):
            return
        keys = len(info) if type(info) is dict else 0
        if episode.objectives is not None and np.ndim(reward) == 0 and math.isfinite(reward):
            with np.errstate(all="ignore"):  # the script may have numpy raise
                self._objectives.check(episode.objectives, float(reward))
            episode.objectives = None
            change = float(reward) - episode.log.replace_reward(float(reward))
            trace.episode_return = (trace.episode_return or 0.0) + change
            if trace.rewards and trace.first_step + len(trace.rewards) == trace.steps:
                trace.rewards[-1] = float(reward)
        elif keys > episode.info_keys:
            added = self._numbers_added_by(
                wrapper, inner, as_float(reward), info, episode.info_keys
            )
            if added:
                episode.log.add_numbers(added)
        episode.info_keys = keys

    def _numbers_added_by(
        self, wrapper: Any, inner: float, reward: float, info: dict[Any, Any], inner_keys: int
    ) -> dict[str, float]:
        """For a step at which it has added keys to `info`. Those that may be its terms."""
        if math.isclose(reward, inner, rel_tol=1e-6, abs_tol=1e-7):
            return {}
        terms = self._by_wrapper.get(id(wrapper))
        if terms is None:
            terms = self._by_wrapper[id(wrapper)] = WrapperTerms()
        if terms.is_ruled_out:
            return {}
        numbers = {
            as_text(key): float(value)
            for key, value in itertools.islice(info.items(), inner_keys, MAX_KEYS)
            if isinstance(key, str) and isinstance(value, float | np.floating)
        }
        terms.check(inner, reward - inner, numbers)
        return {} if terms.is_ruled_out else numbers
