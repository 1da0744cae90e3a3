"""What each capture keeps: a setup for each episode, and a state for each step.

Kept files hold the fields of the setups and of `Start`, so rename none, and give a new one a
default. They hold only their values, and never these classes.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from . import plain

# Of MuJoCo's data, at each step. Meta-World shows a goal by writing over a site's position.
POSE = ("qpos", "mocap_pos", "mocap_quat", "site_xpos")


@dataclass
class PoseSetup:
    model: list[str]  # the pieces of MuJoCo's saved model
    pose: tuple[str, ...]  # the arrays of `POSE` that a state holds
    looks: tuple[str, ...]  # the members of the model that a state holds
    view: dict[str, Any]  # a `View`
    cameras: list[str]
    index: list[str] = field(default_factory=list)  # the pieces of the model's `ModelIndex`

    def __post_init__(self) -> None:
        if not set(self.pose) <= set(POSE):
            raise ValueError(f"a pose holds only {', '.join(POSE)}")


class PoseState(NamedTuple):
    pose: bytes
    looks: tuple[bytes, ...] = ()  # one that has not changed is the object of the state before
    marks: Any = None  # what `Api.marks` gave


@dataclass
class Start:
    """What makes a reset repeat itself."""

    arguments: dict[str, Any] = field(default_factory=dict)
    generator: Any = None  # the state of `np_random` before it, if it had no seed
    more: Any = None  # that the env's `Api` needs


@dataclass
class ActionSetup:
    start: Start
    # How to make the simulator.
    entry_point: str = ""  # "module:Class"
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)  # just before the first step
    checks: dict[int, dict[str, Any]] = field(default_factory=dict)  # of attributes, by step

    @property
    def is_inert(self) -> bool:
        """Whether it can name no module or file to the simulator."""
        return plain.is_inert((self.args, self.kwargs, self.start.arguments, self.attributes))


class ActionState(NamedTuple):
    action: Any  # as `Api.after_step` gave it
    checksum: int  # of the observation
    numbers: Any = None  # the simulator's whole state, where that is a few floats


@dataclass
class FrameSetup:
    stride: int  # the steps from one frame to the next, but for the first few and the last
    fps: float = 0.0
    video: bytes = b""  # an mp4, with one frame for each state that is not None
    is_still: bool = False  # all its frames are equal, which encoding hides


class FrameState(NamedTuple):
    checksum: int  # of the observation
    frame: Any = None  # until it is in the video


def to_values(setup: Any, states: list[Any]) -> dict[str, Any]:
    """With none of our classes."""
    if isinstance(setup, PoseSetup):
        return {
            "setup": vars(setup),
            "poses": [state.pose for state in states],
            "changes": _changes_of_looks(states),
            "marks": [state.marks for state in states],
        }
    if isinstance(setup, ActionSetup):
        actions, checksums, numbers = map(list, zip(*states, strict=True))
        values = {**vars(setup), "start": vars(setup.start)}
        return {"setup": values, "actions": actions, "checksums": checksums, "numbers": numbers}
    return {"setup": vars(setup), "checksums": [each and each.checksum for each in states]}


def from_values(capture: str, values: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The setup and the states. It checks their types, as a file may hold anything."""
    if capture == "poses":
        kept = msgspec.convert(values, _Poses)
        return kept.setup, kept.states()
    if capture == "actions":
        replay = msgspec.convert(values, _Actions)
        numbers = replay.numbers or [None] * len(replay.actions)
        states = zip(replay.actions, replay.checksums, numbers, strict=True)
        return replay.setup, list(map(ActionState._make, states))
    if capture == "frames":
        film = msgspec.convert(values, _Frames)
        return film.setup, [None if each is None else FrameState(each) for each in film.checksums]
    raise ValueError(f"its capture, {capture[:40]!r}, is not known")


@dataclass
class _Actions:
    setup: ActionSetup
    actions: list[Any]
    checksums: list[int]
    numbers: list[Any] = field(default_factory=list)


@dataclass
class _Frames:
    setup: FrameSetup
    checksums: list[int | None]

    def __post_init__(self) -> None:
        if not (0 < self.setup.fps < 1e9 and self.setup.stride > 0):
            raise ValueError("its video has no rate")
        if not self.checksums or None in (self.checksums[0], self.checksums[-1]):
            raise ValueError("it does not begin and end with a frame")


@dataclass
class _Poses:
    setup: PoseSetup
    poses: list[bytes]
    changes: dict[int, dict[int, bytes]]  # by state, and then by place in `looks`
    marks: list[Any]

    def states(self) -> list[PoseState]:
        states = []
        looks = (b"",) * len(self.setup.looks)
        for number, (pose, marks) in enumerate(zip(self.poses, self.marks, strict=True)):
            if changed := self.changes.get(number):
                looks = tuple(changed.get(place, old) for place, old in enumerate(looks))
            states.append(PoseState(pose, looks, marks))
        return states


def _changes_of_looks(states: list[PoseState]) -> dict[int, dict[int, bytes]]:
    changes = {0: dict(enumerate(states[0].looks))}
    for number, (before, state) in enumerate(itertools.pairwise(states), 1):
        if state.looks is not before.looks:
            pairs = enumerate(zip(before.looks, state.looks, strict=True))
            changes[number] = {place: new for place, (old, new) in pairs if new is not old}
    return changes
