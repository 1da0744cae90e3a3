"""The keys of a run's curves in W&B, of which there is a bounded number."""

from collections import defaultdict

from ..._core import settings
from ..episodes.episode import Series
from ..episodes.labels import MAX_ENDINGS, OTHER_ENDINGS
from ..episodes.table import MAX_NAMES
from .env_keys import EnvKeys

MAX_ENVS = 64


class CurveKeys:
    def __init__(self) -> None:
        self._env_keys = EnvKeys(MAX_ENVS)
        self._terms = defaultdict[Series, set[str]](set)
        self._endings = defaultdict[Series, set[str]](set)

    def admit(self, name: str) -> bool:
        """Returns whether that env has curves."""
        has_room = self._env_keys.admit(name)
        if not has_room:
            settings.hint(
                f"record logs curves for the first {MAX_ENVS} envs of a run, so {name} and any "
                "later ones have none. `wandb-gym-bridge view` shows them.",
                topic="too many curves",
            )
        return has_room

    def values(self, series: Series, curves: dict[str, float]) -> dict[str, float]:
        """By key, from those by metric."""
        terms, endings = self._terms[series], self._endings[series]
        # Or an ending's curve would skip the times without it.
        values = dict.fromkeys(endings, 0.0) if curves else {}
        for metric, value in curves.items():
            kind, _, name = metric.partition("/")
            if kind == "endings":
                has_room = metric in endings or len(endings) < MAX_ENDINGS
                shown = metric if has_room else f"endings/{OTHER_ENDINGS}"
                endings.add(shown)
                values[shown] = values.get(shown, 0.0) + value
            elif kind == "terms":
                if metric in terms or len(terms) < MAX_NAMES:
                    terms.add(metric)
                    values[metric] = value
            elif kind != "values" or settings.lists("record_values", name):
                values[metric] = value
        env, is_evaluation = series
        parts = ["eval" if is_evaluation else "", "episodes", self._env_keys.part(env)]
        return {"/".join([*filter(None, parts), metric]): each for metric, each in values.items()}
