"""Counts the env steps of all of a job's processes."""

from dataclasses import replace

import numpy as np

from ..._core import training_step
from ..episodes.table import Table, first_known, numbered
from ..follow import slicing


class EnvSteps:
    """Another process's steps are known only up to the last episode that it handed over."""

    def __init__(self) -> None:
        self.by_process: dict[str, int] = {}

    def added_to(self, table: Table) -> Table:
        """For rows that have just arrived."""
        processes, process = numbered(table.process)
        env_step = np.empty(len(table))
        for number, name in enumerate(processes):
            rows = process == number
            own = table.steps_in_process[rows]
            known = self.by_process.pop(name, 0)
            env_step[rows] = sum(self.by_process.values()) + own
            # The script's process counts the steps of its vector envs' workers itself.
            counted = np.full(len(own), np.nan)
            if name != slicing.process_id():
                counted[:] = list(map(training_step.progress().env_steps_at, table.clock[rows]))
            env_step[rows] = first_known(counted, env_step[rows])
            if np.isnan(counted).any():
                self.by_process[name] = max(known, round(own.max()))
        return replace(table, env_step=env_step)
