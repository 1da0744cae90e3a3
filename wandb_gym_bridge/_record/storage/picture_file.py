"""A trace as the `data` of a kept episode: plain values, in MessagePack and gzip."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any

import msgspec

from ..._core.guard import warn
from .. import apis
from ..episodes.episode import Episode
from ..traces import plain, setups
from ..traces.setups import ActionSetup, PoseSetup
from ..traces.trace import Trace, Undrawable

MAX_BYTES = 256 << 20  # of a picture without its pieces, once it is decompressed
_GZIP = 31  # as zlib's `wbits`


@dataclass
class Stored:
    """Kept files hold these fields, so rename none, and give a new one a default."""

    api: str
    picture: bytes  # the values of its setup and states
    rewards: list[float]
    first_step: Annotated[int, msgspec.Meta(ge=0)]
    earlier_return: float
    steps_per_second: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    note: str


def packed(trace: Trace) -> Episode:
    """For another process, which needs its pieces too. It runs on a thread of ours."""
    if trace.complete:
        try:
            trace.complete(trace)
            trace.complete = None
        except Undrawable as why:
            warn(str(why))
            trace.drop_picture(str(why))
    episode = Episode(**facts_of(trace))
    episode.piece_names = list(trace.pieces)
    if isinstance(trace.setup, PoseSetup):
        episode.cameras = trace.setup.cameras
    if trace.has_picture:
        stored = Stored(
            api=trace.api,
            picture=plain.dumps(setups.to_values(trace.setup, trace.states)),
            rewards=list(map(float, trace.rewards)),
            first_step=trace.first_step,
            earlier_return=float(trace.earlier_return),
            steps_per_second=float(trace.steps_per_second),
            note=trace.note.encode(errors="replace").decode(),
        )
        compressor = zlib.compressobj(1, wbits=_GZIP)
        episode.data = compressor.compress(msgspec.msgpack.encode(stored)) + compressor.flush()
    return episode


def unpacked(episode: Episode, pieces: Mapping[str, Any]) -> Trace:
    """Raises `ValueError` if its data is damaged, too large or for a newer release."""
    content = decompressed(episode.data)
    try:
        stored = msgspec.msgpack.decode(content, type=Stored)
        setup, states = setups.from_values(episode.capture, plain.loads(stored.picture))
        if len(states) != len(stored.rewards) + 1 and stored.rewards:
            raise ValueError("its rewards are not those of its steps")
        if isinstance(setup, ActionSetup) and not setup.is_inert:
            raise ValueError("it would give its simulator the name of a file or a module")
    except Exception as error:
        raise ValueError(f"its picture is damaged ({error})") from None
    if stored.api not in apis.FILES:
        raise ValueError(f"its kind of env, {stored.api[:40]!r}, is for a newer wandb-gym-bridge")
    values = {name: value for name, value in vars(stored).items() if name != "picture"}
    return Trace(**facts_of(episode), **values, setup=setup, states=states, pieces=dict(pieces))


def facts_of(episode: Episode) -> dict[str, Any]:
    return {each.name: getattr(episode, each.name) for each in fields(Episode)}


def decompressed(data: bytes) -> bytes:
    decompressor = zlib.decompressobj(_GZIP)
    try:
        content = decompressor.decompress(data, MAX_BYTES)
    except zlib.error as error:
        raise ValueError(f"its picture is damaged ({error})") from None
    if len(content) == MAX_BYTES:
        raise ValueError(f"its picture is past the limit of {MAX_BYTES >> 20} MB")
    if not decompressor.eof:
        raise ValueError("its picture is cut short")
    return content
