"""As little of an episode as its video needs. A trace can be rendered in any process."""

from __future__ import annotations

import pickle
import weakref
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Annotated, Any

import cloudpickle
import msgspec
import xxhash

from ..._core import process_state
from .. import apis, format_1
from ..episodes.episode import Episode
from . import plain, setups

USE_A_RECORDER = "To get its videos, wrap it in a recorder such as RecordVideo."
PIECE_BYTES = 1 << 20
FORMAT = 2
MAX_DATA_BYTES = 256 << 20  # of a picture without its pieces, once it is decompressed
_GZIP = 31  # as zlib's `wbits`

Draw = Callable[[], Any]  # gives an image, or None if it cannot


class Differed(Exception):
    """A replay did something that the real episode did not."""


class Undrawable(Exception):
    """Its text is the cause and the cure."""


class NeedsTrust(Exception):
    """Opening the picture would run code that was kept with it."""


class Piece(bytearray):
    """Part of something large, such as a model. Unlike `bytes`, it can be referred to weakly."""


# By the hash of their content, so that all of a process's traces share them.
_pieces = process_state.part(weakref.WeakValueDictionary[str, Piece])


def store_pieces(pieces: dict[str, Any], data: Any) -> list[str]:
    """Add a large buffer to `pieces`. Returns the names of its parts."""
    names = []
    known = _pieces()
    view = memoryview(data).cast("B")
    for start in range(0, len(view), PIECE_BYTES):
        part = view[start : start + PIECE_BYTES]
        name = xxhash.xxh3_128_hexdigest(part)
        known[name] = pieces[name] = known.get(name) or Piece(part)
        names.append(name)
    return names


@dataclass(eq=False)
class Trace(Episode):
    api: str = "gymnasium"
    # What the capture keeps once an episode. `setups.py` has the types of poses and actions.
    setup: Any = field(default=None, repr=False)
    # A state for `first_step`, then a reward and a state for each later step that is kept.
    states: list[Any] = field(default_factory=list, repr=False)
    rewards: list[float] = field(default_factory=list, repr=False)
    replay: Any = field(default=None, repr=False)  # a setup and states of actions, in reserve
    first_step: int = 0
    earlier_return: float = 0.0  # at `first_step`
    steps_per_second: float = 30.0
    # Of the observations of the last states, if those are snapshots.
    checksums: list[int] = field(default_factory=list, repr=False)
    moved: bool = False  # in format 1, which has no checksums: it did not end as it began
    note: str = ""  # more for the caption and the strip, such as each agent's return
    pieces: dict[str, Any] = field(default_factory=dict, repr=False)  # buffers, by name
    # A check that is too slow for the env's thread. It says why the picture is not true, if so.
    confirm: Callable[[Trace], str] | None = field(default=None, repr=False)

    def drop_picture(self, why: str) -> None:
        self.capture = ""
        self.no_picture = why
        self.setup = None
        self.replay = None
        self.states = []
        self.rewards = []
        self.checksums = []
        self.pieces = {}
        self.sources = []
        self.folders = []
        self.confirm = None

    def store(self, data: Any) -> list[str]:
        """Keep a large buffer as pieces. Returns their names, for `load`."""
        return store_pieces(self.pieces, data)

    def load(self, names: Iterable[str]) -> bytearray:
        return bytearray().join(self.pieces[name] for name in names)

    def moves_among(self, indexes: Sequence[int]) -> bool:
        """Whether those of its states are known to have different observations, or poses."""
        if self.capture == "actions":
            return len({self.states[index].checksum for index in indexes}) > 1
        if self.capture == "poses":
            return len({self.states[index].pose for index in indexes}) > 1
        if len(self.checksums) >= len(self.states):
            return len({self.checksums[index - len(self.states)] for index in indexes}) > 1
        return self.moved and self.first_step + indexes[0] == 0

    def packed(self) -> Episode:
        """For another process, which needs its pieces too. It runs on a thread of ours."""
        why = self.confirm(self) if self.confirm else ""
        if why:
            self.drop_picture(why)
        episode = Episode(**_facts_of(self))
        episode.format = FORMAT
        episode.runs_code = False
        episode.piece_names = list(self.pieces)
        if isinstance(self.setup, setups.PoseSetup):
            episode.cameras = self.setup.cameras
        if self.has_picture:
            data = self._data()
            episode.runs_code = data.is_pickled
            compressor = zlib.compressobj(1, wbits=_GZIP)
            episode.data = compressor.compress(msgspec.msgpack.encode(data)) + compressor.flush()
        return episode

    @classmethod
    def unpacked(cls, episode: Episode, pieces: Mapping[str, Any], may_run_code: bool) -> Trace:
        """Raises `ValueError` if its data is damaged, too large or of a newer format.

        Without `may_run_code`, it raises `NeedsTrust` rather than unpickle anything, or give a
        trace whose drawing would run code that was kept with it.
        """
        if episode.format > FORMAT:
            raise ValueError(f"it has format {episode.format}, for a newer wandb-gym-bridge")
        if not may_run_code and (episode.format < FORMAT or episode.sources):
            raise NeedsTrust
        content = _decompressed(episode.data)
        if episode.format < FORMAT:
            values = format_1.read(episode.capture, content)
        else:
            values = _read(episode.capture, content, may_run_code)
        known = {each.name: values[each.name] for each in fields(cls) if each.name in values}
        return cls(**{**known, **_facts_of(episode)}, pieces=dict(pieces))

    def _data(self) -> _Data:
        values = setups.to_values(self.setup, self.states)
        if self.replay:
            values["replay"] = setups.to_values(*self.replay)
        is_pickled = setups.runs_code(self.setup)
        if not is_pickled:
            try:
                content = plain.dumps(values)
            except plain.NotPlain:  # as an action that is a tensor
                is_pickled = True
        if is_pickled:
            content = cloudpickle.dumps(values)
        return _Data(
            api=self.api,
            picture=content,
            is_pickled=is_pickled,
            rewards=list(map(float, self.rewards)),
            first_step=self.first_step,
            earlier_return=float(self.earlier_return),
            steps_per_second=float(self.steps_per_second),
            checksums=self.checksums[-len(self.states) :],
            note=self.note.encode(errors="replace").decode(),
        )


@dataclass
class _Data:
    """`Episode.data`, in MessagePack and gzip. Rename no field, and give a new one a default."""

    api: str
    picture: bytes  # the values of its setup and states
    is_pickled: bool  # else they are plain
    rewards: list[float]
    first_step: Annotated[int, msgspec.Meta(ge=0)]
    earlier_return: float
    steps_per_second: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    checksums: list[int]
    note: str


def _facts_of(episode: Episode) -> dict[str, Any]:
    return {each.name: getattr(episode, each.name) for each in fields(Episode)}


def _decompressed(data: bytes) -> bytes:
    decompressor = zlib.decompressobj(_GZIP)
    try:
        content = decompressor.decompress(data, MAX_DATA_BYTES)
    except zlib.error as error:
        raise ValueError(f"its picture is damaged ({error})") from None
    if len(content) == MAX_DATA_BYTES:
        raise ValueError(f"its picture is past the limit of {MAX_DATA_BYTES >> 20} MB")
    if not decompressor.eof:
        raise ValueError("its picture is cut short")
    return content


def _read(capture: str, content: bytes, may_run_code: bool) -> dict[str, Any]:
    """The fields of its `Trace`. What the file says about running code is not believed."""
    try:
        data = msgspec.msgpack.decode(content, type=_Data)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ValueError(f"its picture is damaged ({error})") from None
    if data.is_pickled and not may_run_code:
        raise NeedsTrust
    if data.api not in apis.FILES:
        raise ValueError(f"its kind of env, {data.api[:40]!r}, is for a newer wandb-gym-bridge")
    # An error in unpickling is the env's own, and is told as it is.
    values = pickle.loads(data.picture) if data.is_pickled else None
    try:
        values = values or plain.loads(data.picture)
        setup, states = setups.from_values(capture, values)
        replay = setups.from_values("actions", values["replay"]) if "replay" in values else None
        if len(states) != len(data.rewards) + 1 and data.rewards:
            raise ValueError("its rewards are not those of its steps")
    except Exception as error:
        raise ValueError(f"its picture is damaged ({error})") from None
    if not may_run_code and (replay or setups.runs_code(setup)):
        raise NeedsTrust
    return {**vars(data), "setup": setup, "states": states, "replay": replay}
