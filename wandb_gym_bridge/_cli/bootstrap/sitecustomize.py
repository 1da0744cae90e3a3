"""Python imports this at start-up. It installs the bridge, then steps aside."""

import importlib
import importlib.util
import json
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]

    launch = json.loads(os.environ.get("_WANDB_GYM_BRIDGE_LAUNCH", "{}"))
    if launch.get("prefix") == sys.prefix:  # a child may be another Python, without the package
        importlib.import_module("wandb_gym_bridge._wiring.launched").start(launch["watch"])

    ours = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize"):  # the one that we hid
        importlib.import_module("sitecustomize")
    else:
        sys.modules["sitecustomize"] = ours


if __name__ == "sitecustomize":
    _start()
