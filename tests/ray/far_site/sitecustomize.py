"""Makes the second raylet's Pythons as those of another machine."""

import os
import sys
import time

_clock = time.perf_counter_ns
_wall = time.time
time.perf_counter_ns = lambda: _clock() + 5000 * 10**9
time.time = lambda: _wall() - 600

if os.environ.get("WITHOUT_THE_BRIDGE"):
    sys.modules["wandb_gym_bridge"] = None
