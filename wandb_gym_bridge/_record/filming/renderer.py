"""Gets a picture out of an env's own `render`: its image, window, figure or text."""

import contextlib
import inspect
import io
import threading
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..._core import following, patching, process_state
from ..._core.guard import is_raised_here
from ..apis.generic import Api
from . import figures, pygame_objects, restoring, substitutes, text
from .figures import Figures
from .screen import Screen
from .substitutes import Namespace

# One call at a time, as the substitutes and the generators are the whole process's.
_calling = process_state.part(threading.RLock)
_renderers = process_state.part(weakref.WeakValueDictionary[int, "Renderer"])  # by the env's id


class NoPicture(Exception):
    """Its text says what `render` did. It is final if another call could end the process."""

    def __init__(self, deed: str, *, is_final: bool = False) -> None:
        super().__init__(deed)
        self.is_final = is_final

    def explained(self, name: str) -> str:
        return (
            f"{name} has no more videos, as its render() {self}. It is not called again. Have it "
            'return an image. An env may need render_mode="rgb_array" for that when it is made.'
        )


class _Call(NamedTuple):
    mode: str
    returned: Any
    image: Any  # that it returned or showed
    screen: Screen


class Renderer:
    """For one env, which it does not hold. It keeps the first mode that gives a picture."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._mode: str | None = None
        self._figures = Figures()
        self._set_up = restoring.SetUp()

    @classmethod
    def for_training(cls, api: Api, env: Any) -> "Renderer":
        """For an env whose `render` the script may call too."""
        renderer = _renderers()[id(env)] = cls(api)
        owner = next((base for base in type(env).__mro__ if "render" in vars(base)), None)
        if owner and inspect.isfunction(vars(owner)["render"]):
            patching.wrap(owner, "render", patching.before(_before_render, "hand render() over"))
        return renderer

    def picture(self, env: Any, wrapper: Any = None) -> Any:
        """Of the env as it is now, through its wrapper if one is given. Raises `NoPicture`."""
        with _calling(), following.inside(env):
            self._figures.env = env
            try:
                return self._picture(env, wrapper)
            finally:
                self._figures.env = None
                pygame_objects.allow_copies()

    def hand_over(self, env: Any) -> None:
        """Before a call of its `render`, which may be the script's."""
        if self._figures.env is None and self._set_up.undo(vars(env)):
            self._figures.forget()

    def _picture(self, env: Any, wrapper: Any) -> Any:
        calls: list[_Call] = []
        failures: list[NoPicture] = []
        for mode in [self._mode] if self._mode else self._modes(env):
            try:
                calls.append(self._call(env, wrapper, mode))
            except NoPicture as failure:
                self._figures.close_unused(keep_current=False)
                if failure.is_final or mode in self._api.declared_modes(env):
                    raise
                failures.append(failure)
                continue
            if calls[-1].image is not None:
                self._mode = mode
                return calls[-1].image
        # What it has drawn without showing it is what it draws for a person.
        image = self._drawn(env) if calls else None
        if image is not None:
            self._mode = next((each for each in calls if each.mode == "human"), calls[0]).mode
            return image
        for call in calls:
            if (image := call.screen.printed()) is not None:
                self._mode = call.mode
                return image
        raise failures[0] if failures else _nothing_in(calls)

    def _modes(self, env: Any) -> list[str]:
        """Its own, if it has one. Else the usual ones, and those that it has made up."""
        if own := self._api.render_mode(env):
            return [own]
        best, *others = self._api.render_modes(env)
        parameter = inspect.signature(env.render).parameters.get("mode")
        default = parameter.default if parameter else None
        named = [each for each in (default, *self._api.declared_modes(env)) if type(each) is str]
        made_up = [mode for mode in named if mode not in others and not mode.endswith("_list")]
        # A mode that the env does not know may print a complaint, which would pass for its picture.
        modes = [best, *made_up] if best in named or not made_up else [*made_up, best]
        return list(dict.fromkeys([*modes, *others]))

    def _call(self, env: Any, wrapper: Any, mode: str) -> _Call:
        screen = Screen(self._figures)
        arguments, attributes = self._api.call_for(env, mode)
        try:
            with self._undisturbed(env, screen), restoring.values(vars(env), **attributes):
                returned = env.render(**arguments) if wrapper is None else wrapper.render()
                image = _image_of(returned)
        except (Exception, SystemExit) as error:
            if not is_raised_here(error):
                raise
            deed = f"raised {type(error).__name__}: {str(error)[:300]}".removesuffix(": ")
            # With no OpenGL, MuJoCo's first render raises and its second aborts the process.
            is_final = type(error).__module__.startswith("mujoco")
            raise NoPicture(deed, is_final=is_final) from error
        self._figures.close_unused(keep_current=not screen.would_block)
        return _Call(mode, returned, screen.shown if image is None else image, screen)

    @contextlib.contextmanager
    def _undisturbed(self, env: Any, screen: Screen) -> Iterator[None]:
        namespaces = _namespaces_of(env)
        with (
            self._set_up.noting(vars(env)),
            restoring.generators(namespaces),
            restoring.signal_handlers(),
            substitutes.in_place(screen.replacements(), namespaces),
        ):
            pygame_objects.stop_clocks(namespaces)
            yield

    def _drawn(self, env: Any) -> Any:
        figure = self._figures.current()
        if figure is not None:
            return figures.image_of(figure)
        window = pygame_objects.window()
        if window is not None and any(value is window for value in vars(env).values()):
            return pygame_objects.image_of(window)
        return None


def _before_render(env: Any, *_args: Any, **_kwargs: Any) -> None:
    renderer = _renderers().get(id(env))
    if renderer:
        renderer.hand_over(env)


def _namespaces_of(env: Any) -> list[Namespace]:
    """Its attributes, and the globals of its `render`."""
    render = inspect.unwrap(type(env).render)
    return [vars(env), getattr(render, "__globals__", {})]


def _image_of(returned: Any) -> Any:
    if isinstance(returned, io.StringIO):
        returned = returned.getvalue()
    if isinstance(returned, str):
        return text.image_of(returned)
    if figures.is_figure(returned):
        return figures.image_of(returned)
    if pygame_objects.is_surface(returned):
        return pygame_objects.image_of(returned)
    if isinstance(returned, Image.Image):
        return returned.convert("RGB")
    if isinstance(returned, list | tuple) and returned and np.ndim(returned[-1]) == 3:
        return returned[-1]  # of its frames so far
    is_array = hasattr(returned, "shape") or isinstance(returned, list | tuple)
    return returned if is_array and np.ndim(returned) >= 2 else None


def _nothing_in(calls: list[_Call]) -> NoPicture:
    for call in calls:
        kind = type(call.returned)
        if kind.__module__ != "builtins":
            library = kind.__module__.partition(".")[0]
            return NoPicture(f"returned a {library} {kind.__name__}, which is no image")
    return NoPicture("gave no image, window, figure or text")
