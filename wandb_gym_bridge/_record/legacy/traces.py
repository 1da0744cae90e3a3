"""Unpickles the picture of an episode in format 1 or 2. That runs the code which it names."""

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import msgspec

from ..episodes.episode import Episode
from ..storage import picture_file
from ..traces.setups import ActionSetup, ActionState, PoseSetup, PoseState, Start
from ..traces.trace import Trace


@dataclass
class OwnActionSetup(ActionSetup):
    stored_maker: Any = None  # where the env's pickled maker is. None for a known simulator


@dataclass(eq=False)
class OldTrace(Trace):
    replay: Any = None  # a setup and states of actions, beside snapshots
    checksums: list[int] = field(default_factory=list)  # of the last snapshots' observations
    moved: bool = False  # in format 1, which has no checksums: it did not end as it began

    def moves_among(self, indexes: Sequence[int]) -> bool:
        if self.capture != "snapshots":
            return super().moves_among(indexes)
        if len(self.checksums) >= len(self.states):
            return len({self.checksums[index - len(self.states)] for index in indexes}) > 1
        return self.moved and self.first_step + indexes[0] == 0


def unpickled(episode: Episode, pieces: Mapping[str, Any]) -> OldTrace:
    assert episode.kept_code
    content = picture_file.decompressed(episode.data)
    read = _of_format_1 if episode.kept_code.format == 1 else _of_format_2
    values = read(episode.capture, content)
    known = {each.name: values[each.name] for each in fields(OldTrace) if each.name in values}
    trace = OldTrace(**{**known, **picture_file.facts_of(episode), "pieces": dict(pieces)})
    if trace.api == "highway":  # it was read as any env is, with its config in its maker
        trace.api = "gymnasium"
    # A lone snapshot of a step that failed was kept under the number of the step before.
    is_lone = trace.capture == "snapshots" and 0 < trace.first_step == trace.steps
    if is_lone and trace.ending == "failure" and " in " in trace.cause:
        trace.first_step += 1
    return trace


def _of_format_2(capture: str, content: bytes) -> dict[str, Any]:
    stored = msgspec.msgpack.decode(content)
    values = pickle.loads(stored["picture"])
    if capture == "actions":
        values["setup"], values["states"] = _actions_of_format_2(values)
    if "replay" in values:
        values["replay"] = _actions_of_format_2(values["replay"])
    return {**stored, **values}


def _actions_of_format_2(values: dict[str, Any]) -> tuple[Any, list[Any]]:
    setup = OwnActionSetup(**{**values["setup"], "start": Start(**values["setup"]["start"])})
    return setup, list(map(ActionState, values["actions"], values["checksums"]))


def _of_format_1(capture: str, content: bytes) -> dict[str, Any]:
    """One pickle held all of a trace's fields."""
    values: dict[str, Any] = pickle.loads(content)
    kept = values["setup"], values["states"]
    if capture == "poses":
        values["setup"] = PoseSetup(**values["setup"])
        values["states"] = list(map(PoseState._make, values["states"]))
    elif capture == "actions":
        values["setup"], values["states"] = _actions_of_format_1(values["api"], *kept)
    if values["replay"]:
        values["replay"] = _actions_of_format_1(values["api"], *values["replay"])
    return values


def _actions_of_format_1(api: str, setup: Any, states: list[Any]) -> tuple[Any, list[Any]]:
    start = _start_of_format_1(api, setup["start"])
    own = OwnActionSetup(start, stored_maker=setup["maker"])
    return own, [ActionState(*state) for state in states]


def _start_of_format_1(api: str, start: Any) -> Start:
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
