"""Replays actions in a second env, which is checked at each step."""

import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

from .. import apis
from ..apis.generic import Api
from ..capture.attributes import Attributes
from ..filming.renderer import Renderer
from ..traces.observations import as_float
from ..traces.setups import ActionSetup, ActionState
from ..traces.trace import Differed, Draw, Trace, Undrawable

_ENTRY_POINT = re.compile(r"(?P<module>[a-z]\w*(\._?[a-z]\w*)*):(?P<name>[A-Za-z]\w*)", re.ASCII)


def play(trace: Trace) -> Iterator[Draw]:
    setup: ActionSetup = trace.setup
    cls = _known_simulator(setup.entry_point, apis.named(trace.api))
    return Replay(trace, functools.partial(cls, *setup.args, **setup.kwargs)).play()


class Replay:
    def __init__(self, trace: Trace, maker: functools.partial[Any]) -> None:
        self._trace = trace
        self._setup: ActionSetup = trace.setup
        self._api = apis.named(trace.api)
        self.env = _make(maker, self._api)
        self._renderer = Renderer(self._api)
        self._attributes = Attributes(type(self.env), self._api.unchecked)
        self._differing: dict[str, int] = {}  # attributes, with the first step of that
        self._set_by_render: set[str] = set()

    def play(self) -> Iterator[Draw]:
        """Raises `Differed`, at the latest when the state after the last is asked for."""
        first, *later = self._trace.states
        is_alike = self._api.checksum(self._restart()) == first.checksum
        if is_alike or first.numbers is not None:
            self._set_numbers(first)
            yield self._draw
        elif later:  # a restored emulator has the right state, but draws it only at its next step
            yield lambda: None
        else:
            raise Differed("at its reset")
        for number, (state, reward) in enumerate(zip(later, self._trace.rewards, strict=True), 1):
            step = self._api.repeat(self.env, state.action)
            if step is None:
                raise Differed(f"at step {number}")
            observation, own_reward, *_ = step
            own = as_float(own_reward), self._api.checksum(observation)
            if state.numbers is None and own != (reward, state.checksum):
                raise Differed(f"at step {number}")
            self._set_numbers(state)
            self._compare_attributes(number)
            yield self._draw
        for name, number in self._differing.items():
            if name not in self._set_by_render:
                raise Differed(f"in its attribute `{name}`, by step {number}")

    def _restart(self) -> Any:
        """Returns the first observation."""
        observation = self._api.restart(self.env, self._setup.start)
        # The script may have set an attribute before the real reset, or after it.
        if self._attributes.give(self.env, self._setup.attributes):
            observation = self._api.restart(self.env, self._setup.start)
            self._attributes.give(self.env, self._setup.attributes)
        return observation

    def _set_numbers(self, state: ActionState) -> None:
        """Another machine rounds differently, so a state that was kept replaces the replay's."""
        if state.numbers is not None:
            self.env.state = state.numbers

    def _compare_attributes(self, step: int) -> None:
        real = self._setup.checks.get(step, {})
        for name, digest in self._attributes.digests(self.env, real).items():
            if digest != real[name]:
                self._differing.setdefault(name, step)

    def _draw(self) -> Any:
        before = self._attributes.digests(self.env)
        image = self._renderer.picture(self.env)
        after = self._attributes.digests(self.env)
        self._set_by_render.update(name for name, _ in before.items() ^ after.items())
        return image


def _known_simulator(entry_point: str, api: Api) -> type:
    """A folder may name anything, so nothing is imported until its name has been checked."""
    match = _ENTRY_POINT.fullmatch(entry_point)
    if match and api.is_replayable(f"{match['module']}."):
        cls = vars(importlib.import_module(match["module"])).get(match["name"])
        if isinstance(cls, type) and cls.__module__ == match["module"] and _is_env(cls):
            return cls
    raise Undrawable(
        f"An episode has no video, as {entry_point[:100]!r} is no simulator that "
        "wandb-gym-bridge knows. Its file is damaged, or is for a newer release."
    )


def _is_env(cls: type) -> bool:
    return apis.file_for(cls) != "generic" and apis.api_for(cls).role(cls) == "env"


def _make(maker: functools.partial[Any], api: Api) -> Any:
    parameters = inspect.signature(maker).parameters.values()
    takes_mode = any(p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in parameters)
    env = maker(render_mode=api.render_modes(maker.func)[0]) if takes_mode else maker()
    return env.unwrapped
