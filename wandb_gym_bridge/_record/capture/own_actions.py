"""Keeps the actions of an env that is no known simulator, with the code that makes a second one."""

import functools
import time
import weakref
from typing import Any

from ..._core import process_state
from ..._core.budgets import TimeShare
from ..apis.generic import Api
from ..traces.trace import Trace, store_pieces
from .actions import Actions
from .attributes import Attributes
from .state.code_picklers import MakerPickler
from .state.copier import confirm
from .state.large import TooCostly
from .state.large_values import LargeValues
from .state.replay_checks import ReplayChecks
from .state.sources import Needs, Sources
from .state.survey import Survey, survey_of

# For pickling makers again, as the script may change the globals that they hold.
_renewals = process_state.part(lambda: TimeShare(0.003, 0.05), per_run=True)


class _KeptMaker:
    def __init__(self, maker: functools.partial[Any], survey: Survey) -> None:
        self.needs = Needs({base.__module__ for base in survey.reach.env_class.__mro__})
        self.large = LargeValues(survey.large_in_makers)
        self.pieces: dict[str, Any] = {}
        self._survey = survey
        # The arguments come first, as their names tell which strings are credentials.
        self.arguments = self._store((maker.args, dict(maker.keywords)), empties_logs=False)
        self.creator = self._store([maker.func], empties_logs=True)
        self.large.read()

    def is_outdated(self) -> bool:
        """Whether one of its large values turns out to change, so is to be kept in another way."""
        changed = self.large.check()
        for large in changed:
            self.large.known.note_change(large)
        return bool(changed)

    def _store(self, value: Any, empties_logs: bool) -> list[str]:
        pickler = MakerPickler(self._survey, self.needs, empties_logs=empties_logs)
        names = store_pieces(self.pieces, pickler.dumps(value))
        self.large.use(pickler.copy.large)
        return names


class OwnActions(Actions):
    """Its replay must also have what the real `render` would have read."""

    def __init__(self, api: Api, maker: functools.partial[Any], *, is_in_doubt: bool) -> None:
        """A known simulator is not in doubt. It comes here if its arguments are not plain data."""
        super().__init__(api, maker)
        self._is_in_doubt = is_in_doubt
        self._checks: ReplayChecks | None = None
        self._kept: _KeptMaker | None = None
        self._sources: Sources | None = None
        self._survey: weakref.ref[Survey] | None = None

    def begin(self, env: Any, trace: Trace) -> bool:
        survey = survey_of(type(env))
        is_new_run = self._survey is None or self._survey() is not survey
        if is_new_run:
            self._survey = weakref.ref(survey)
            self._sources = None
            survey.note_names(vars(env))
            private = _private_attributes(env)  # which notes credentials before any is pickled
            self._checks = ReplayChecks(survey, env, private) if self._is_in_doubt else None
        if self._checks:
            self._checks.begin()
        is_due = self._kept is not None and self._kept.large.is_read and _renewals().is_due()
        is_missing = is_new_run or self._kept is None
        if is_missing or is_due:
            self._renew(survey, must=is_missing)
        return super().begin(env, trace)

    def attributes_for(self, env: Any) -> Attributes:
        """A credential is masked in the replay, so what holds one is neither given nor compared."""
        return Attributes(type(env), {*self.api.unchecked, *_private_attributes(env)})

    def start_attributes(self, env: Any) -> dict[str, Any]:
        survey = survey_of(type(env))
        values = super().start_attributes(env).items()
        return {n: v for n, v in values if not survey.credentials.is_in(n, v, survey.drawn)}

    def keep(self, env: Any, action: Any, observation: Any) -> tuple[Any, int]:
        if self._kept:
            self._kept.large.read()
        if self._checks:
            self._checks.note(env, self._steps + 1)
        return super().keep(env, action, observation)

    def seal(self, trace: Trace) -> bool:
        if self._kept and self._kept.is_outdated():
            self._renew(survey_of(self._class), must=True)
        if not (self._kept and self._kept.large.is_read):
            trace.no_picture = "The large values that make this env were still being read."
            return False
        trace.is_in_doubt = self._is_in_doubt
        return super().seal(trace)

    def store_maker(self, trace: Trace) -> None:
        kept = self._kept
        assert kept
        env = self._env() if self._env else None
        survey = survey_of(self._class)
        if self._sources is None or self._sources.needs != kept.needs:
            self._sources = Sources(kept.needs, self._class, survey.credentials, survey.drawn)
        trace.pieces.update(kept.pieces)
        trace.setup.stored_maker = {
            "creator": kept.creator,
            "arguments": kept.arguments,
            "large": kept.large.store(trace.pieces),
            "checks": self._checks.end(env) if self._checks and env is not None else None,
        }
        trace.confirm = functools.partial(confirm, self._sources, kept.large.views())

    def _renew(self, survey: Survey, must: bool) -> None:
        began = time.thread_time()
        try:
            self._kept = _KeptMaker(self._maker, survey)
        except TooCostly:
            if must:
                raise
        _renewals().spend(time.thread_time() - began)


def _private_attributes(env: Any) -> list[str]:
    survey = survey_of(type(env))
    return [n for n, v in vars(env).items() if survey.credentials.is_in(n, v, survey.drawn)]
