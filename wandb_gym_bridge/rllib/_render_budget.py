"""How long a runner may render in one `sample()`, whose steps RLlib drops if it returns late."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

_MOST = 0.25  # of the timeout
_LEAST = 0.02  # so that the pace of sampling is not judged by its first few steps


class RenderBudget:
    def __init__(self, runner: Any) -> None:
        config = runner.config
        self.setting = "evaluation_" * config.in_evaluation + "sample_timeout_s"
        self.timeout = getattr(config, self.setting) if runner.worker_index else None
        self._expected_steps = 0  # unknown, when it samples whole episodes
        if self.timeout and config.batch_mode == "truncate_episodes":
            length = config.get_rollout_fragment_length(runner.worker_index)
            self._expected_steps = length * config.num_envs_per_env_runner
        self.renew()

    def renew(self) -> None:
        self._began: float | None = None
        self._steps, self._spent, self._latest = 0, 0.0, 0.0

    def count_step(self) -> None:
        self._steps += 1
        self._began = self._began or time.monotonic() - self._spent

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self._latest = time.monotonic() - start
            self._spent += self._latest

    def is_used_up(self) -> bool:
        """Whether another frame would take over half of the time that sampling leaves."""
        if not (self.timeout and self._spent):
            return False
        sampling = 0.0
        if self._began:
            so_far = time.monotonic() - self._began - self._spent
            sampling = so_far * max(1, self._expected_steps / self._steps)
        share = min(_MOST, max(_LEAST, (1 - sampling / self.timeout) / 2))
        return bool(self._spent + self._latest > share * self.timeout)
