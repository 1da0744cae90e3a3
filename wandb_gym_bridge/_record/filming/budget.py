"""Decides which episodes there is time to film, and at which of their steps."""

import math
import statistics
import time
import weakref
from collections import defaultdict, deque

from ..._core import process_state, settings
from ..._core.budgets import TimeShare
from ..._transport import routing
from ..episodes.episode import Series

FREE_SECONDS = 5.0
EPISODE_SECONDS = 5.0
MAX_ENVS = 8  # of one name and phase, as each keeps what its `render` has set up
_IDLE_SECONDS = 60.0  # after which those make room for one more
_UNKNOWN_STEPS = 1000  # that an env's first episodes are expected to take
_TIMED_FRAMES = 3  # the least from which to judge, as the first takes far longer
_EVALUATIONS_CLAIM = 0.5  # of the budget


class Pace:
    """What filming the envs of one name and phase has lately cost."""

    def __init__(self) -> None:
        self.frame_seconds: deque[float] = deque(maxlen=9)
        self.steps: deque[int] = deque(maxlen=5)  # of episodes, filmed or not
        self.envs = weakref.WeakSet[object]()  # that are filmed
        self.last_begun = 0.0  # an episode of those

    def whole_seconds(self, unknown_steps: int) -> float:
        """For every step of the next episode."""
        usual = statistics.median_low(self.frame_seconds) if self.frame_seconds else 0.0
        return usual * (max(self.steps, default=unknown_steps) + 1)

    def expected_seconds(self) -> float:
        return min(self.whole_seconds(_UNKNOWN_STEPS), EPISODE_SECONDS)

    def has_room_for(self, env: object) -> bool:
        now = time.monotonic()
        is_idle = now - self.last_begun > _IDLE_SECONDS
        has_room = env in self.envs or len(self.envs) < MAX_ENVS or is_idle
        if has_room:
            self.envs.add(env)
            self.last_begun = now
        return has_room


class Allowance:
    """For one episode. It is paid for as it begins, so that it can be filmed to its end."""

    def __init__(self, accounts: list[TimeShare], pace: Pace) -> None:
        """With no accounts, it has no limit."""
        self.stride: int | None = None if accounts else 1  # once the cost of a frame is known
        self._accounts = accounts
        self._pace = pace
        self._spent = 0.0
        self._paid = 0.0
        self._pay_up_to(pace.expected_seconds())

    @property
    def is_used_up(self) -> bool:
        # The margin lets an episode that is a little slower than expected reach its end.
        return bool(self._accounts) and self._spent > 1.3 * EPISODE_SECONDS

    def is_due(self, step: int) -> bool:
        if self.stride is None and len(self._pace.frame_seconds) >= _TIMED_FRAMES:
            self.stride = max(1, math.ceil(self._pace.whole_seconds(0) / EPISODE_SECONDS))
        return step % (self.stride or 1) == 0

    def spend(self, seconds: float) -> None:
        self._spent += seconds
        if self._spent > self._paid:
            self._pay_up_to(self._spent)

    def close(self) -> None:
        self._pay_up_to(self._spent)

    def _pay_up_to(self, seconds: float) -> None:
        for account in self._accounts:
            account.spend(seconds - self._paid)
        self._paid = seconds


class Budget:
    """For all the envs of a process."""

    def __init__(self) -> None:
        self.paces: defaultdict[Series, Pace] = defaultdict(Pace)
        self._all = TimeShare(0, FREE_SECONDS)
        self._evaluations = TimeShare(0, FREE_SECONDS)  # which training cannot use up
        self._evaluations.spend(FREE_SECONDS)

    def allow(self, series: Series, env: object) -> Allowance | None:
        """As an episode begins. None to leave it out. `env` stands for its env while that lives."""
        share = settings.value("record_budget") / 100
        pace = self.paces[series]
        if share >= 1:
            return Allowance([], pace)
        self._all.share = share if _is_this_workers_turn(share) else 0
        self._evaluations.share = self._all.share * _EVALUATIONS_CLAIM
        accounts = self._accounts_of(series)
        # All wait for the dearest, or a cheap env would never leave it enough.
        needed = max(each.expected_seconds() for each in list(self.paces.values()))
        is_affordable = any(account.balance() >= needed for account in accounts)
        is_first = not pace.envs and not pace.frame_seconds
        if pace.has_room_for(env) and (is_first or is_affordable):
            return Allowance(accounts, pace)
        return None

    def allow_one_frame(self, series: Series) -> Allowance | None:
        """For a failure, which may borrow."""
        if self._all.balance() < -EPISODE_SECONDS:
            return None
        return Allowance(self._accounts_of(series), self.paces[series])

    def _accounts_of(self, series: Series) -> list[TimeShare]:
        _, is_evaluation = series
        return [self._all, self._evaluations] if is_evaluation else [self._all]


def _is_this_workers_turn(share: float) -> bool:
    """A vector env waits for each of its workers, so they earn one budget by turns."""
    link = routing.own_link()
    if link is None or link.worker is None or not share:
        return True
    turn = int(time.time() * share / EPISODE_SECONDS)
    return turn % link.workers == link.worker % link.workers


budget = process_state.part(Budget, per_run=True)
