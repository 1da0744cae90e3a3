"""What an env's wrappers make of its rewards: a number of a vector, or terms of their own."""

import inspect
import itertools
import math
from typing import Any

import numpy as np

from ..apis.generic import Step
from ..traces.observations import as_float
from ..traces.trace import Trace
from .infos import MAX_KEYS, as_text
from .state import UnderWay
from .terms.of_wrappers import WrapperTerms

NO_SCALAR = (
    "{} gives a vector of rewards, and its return is their plain sum, which also ranks its "
    "episodes. To weigh them, wrap it in a RewardWrapper that returns one number."
)
_MAX_OBJECTIVES = 32


def has_objectives(env: Any) -> bool:
    """As MO-Gymnasium's envs declare. Other envs' vectors hold a reward for each agent."""
    return inspect.getattr_static(env, "reward_space", None) is not None


def with_objectives(info: Any, reward: Any) -> dict[Any, Any]:
    values = np.ravel(reward)[:_MAX_OBJECTIVES].tolist()
    objectives = {f"objective {number}": float(value) for number, value in enumerate(values)}
    return {**objectives, **(info if isinstance(info, dict) else {})}


class Shaping:
    """For one env."""

    def __init__(self) -> None:
        self._by_wrapper: dict[int, WrapperTerms] = {}

    @property
    def weights(self) -> dict[str, float]:
        """Of all its wrappers' terms, by name."""
        return {name: w for each in self._by_wrapper.values() for name, w in each.weights.items()}

    def note(self, episode: UnderWay, trace: Trace, wrapper: Any, step: Step, inner: float) -> None:
        """A wrapper has returned that step, and was given the reward `inner`."""
        _, reward, _, _, info = step
        if not (episode.log and episode.log.steps):
            return
        keys = len(info) if type(info) is dict else 0
        if episode.is_vector and np.ndim(reward) == 0 and math.isfinite(reward):
            episode.is_vector = False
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
