"""Reads the picture of an episode in format 1, which is one pickle of a trace's fields."""

import pickle
from typing import Any

from .traces.setups import ActionSetup, ActionState, PoseSetup, PoseState, Start


def read(capture: str, pickled: bytes) -> dict[str, Any]:
    """The fields of its `Trace`. This runs the code that the pickle names."""
    values: dict[str, Any] = pickle.loads(pickled)
    kept = values["setup"], values["states"]
    if capture == "poses":
        values["setup"] = PoseSetup(**values["setup"])
        values["states"] = list(map(PoseState._make, values["states"]))
    elif capture == "actions":
        values["setup"], values["states"] = _actions(values["api"], *kept)
    if values["replay"]:
        values["replay"] = _actions(values["api"], *values["replay"])
    return values


def _actions(api: str, setup: dict[str, Any], states: list[Any]) -> tuple[Any, list[Any]]:
    start = _start(api, setup["start"])
    return ActionSetup(start, stored_maker=setup["maker"]), list(map(ActionState._make, states))


def _start(api: str, start: Any) -> Start:
    """Each `Api` put that of its base class in a pair with its own part."""
    if api == "batched_cartpole":
        return Start(more=start)
    if api in ("generic", "pettingzoo", "dm_control", "robosuite"):
        return Start(*start)
    inherited, own = start
    if api == "atari":
        inherited, _ = inherited
        own = own.__getstate__()
    arguments, generator = inherited
    return Start(arguments, generator, own)
