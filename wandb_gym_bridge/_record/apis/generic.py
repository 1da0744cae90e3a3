"""Any object with `reset`, `step` and `render`. Each library's file changes what differs there."""

import functools
import inspect
import sys
from typing import Any, ClassVar, Literal, NamedTuple, TypedDict

import numpy as np

from ..._core.ranking import success_of
from ..traces import plain
from ..traces.observations import checksum
from ..traces.setups import Start
from ..traces.trace import Trace
from .inspecting import field

Step = tuple[Any, Any, Any, Any, Any]  # observation, reward, terminated, truncated, info
Role = Literal["env", "wrapper", None]  # of a class. Only a wrapper that may end an episode counts
FREE_CAMERA = ("type", "trackbodyid", "lookat", "distance", "azimuth", "elevation")
# What MuJoCo can draw from a pose. Forces, contacts and muscles would take the whole state.
DRAWN_FLAGS = frozenset(
    f"mjVIS_{name}"
    for names in (
        ("TEXTURE", "TRANSPARENT", "STATIC", "JOINT", "CAMERA", "LIGHT", "TENDON", "AUTOCONNECT"),
        ("RANGEFINDER", "SKIN", "FLEXVERT", "FLEXEDGE", "FLEXFACE", "FLEXSKIN"),
    )
    for name in names
)
_MODES = ("rgb_array", "human", "ansi")
_DEFAULT_RATE = 30.0


class View(TypedDict, total=False):
    """How an env draws its MuJoCo model. With no camera, the bodies that move are framed."""

    camera: str | int  # one of the model's. -1, or one that it lacks, is the free camera
    free: dict[str, Any]  # that camera's attributes, where they are not gymnasium's defaults
    width: int | None
    height: int | None
    flags: dict[str, bool]  # by their names in `mjtVisFlag`
    geom_groups: list[int]


class RenderCall(NamedTuple):
    """How to have an env render in some mode."""

    arguments: dict[str, Any]
    attributes: dict[str, Any]  # that the env has for the length of the call


class Api:
    """One is made for each env, so it may keep what it learns during an episode."""

    known: ClassVar[tuple[str, ...]] = ()  # the modules of simulators that can be replayed
    unchecked: ClassVar[frozenset[str]] = frozenset()  # attributes that a replay need not repeat

    has_agents = False  # then `info` holds a dict for each
    has_ended_agent = False  # at the latest step

    # In the env's process.

    def role(self, cls: type) -> Role:
        return "env"

    def name(self, env: Any, spec: Any) -> str:
        return str(field(spec, "id") or type(env).__name__)

    def read_reset(self, env: Any, result: Any) -> Any:
        """The first observation."""
        has_info = type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)
        return result[0] if has_info else result

    def read_step(self, env: Any, action: Any, result: Any) -> Step | None:
        """None if that call was only a part of a step."""
        if len(result) == 5 and type(result[2]) is type(result[3]) is bool:
            return result  # type: ignore[no-any-return]
        return self.read_values(result)

    def read_values(self, result: Any) -> Step:
        """What the env's `step` or a wrapper's returned: three, four or five values."""
        observation, reward, done, *rest = result
        info = rest[-1] if rest else None
        if len(rest) == 2 and isinstance(done, dict) and isinstance(rest[0], dict):
            self.has_agents = True
            self.has_ended_agent = any(done.values())
            return observation, reward, *_ends_of_agents(done, rest[0]), info
        if len(rest) == 2:
            return observation, reward, _is_set(done), _is_set(rest[0]), info
        is_limit = isinstance(info, dict) and bool(info.get("TimeLimit.truncated"))
        return observation, reward, _is_set(done) and not is_limit, is_limit, info

    def read_wrapper_step(self, env: Any, result: Any) -> Step | None:
        """What a wrapper's `step` returned. None if that says nothing of the episode."""
        return self.read_values(result) if type(result) is tuple and len(result) > 3 else None

    def success_in(self, info: Any) -> bool | None:
        """Several agents succeed if all do that tell."""
        if not (self.has_agents and isinstance(info, dict)):
            return success_of(info)
        verdicts = {success_of(each) for each in (info, *info.values())} - {None}
        return all(verdicts) if verdicts else None

    def goes_on(self, env: Any) -> bool:
        """Whether the episode does, though a wrapper has just terminated it."""
        return False

    def describe(self, trace: Trace) -> None:
        """Add what else is known of an episode that has ended."""

    def steps_per_second(self, env: Any) -> float:
        metadata = field(env, "metadata") or {}
        rate = metadata.get("render_fps") or metadata.get("video.frames_per_second")
        return float(rate or _DEFAULT_RATE)

    # For poses.

    def view(self, env: Any) -> View:
        mujoco = sys.modules["mujoco"]
        view = View()
        for camera in vars(env).values():
            if type(camera) is mujoco.MjvCamera and camera.type != mujoco.mjtCamera.mjCAMERA_FIXED:
                free = {name: np.asarray(getattr(camera, name)).tolist() for name in FREE_CAMERA}
                view.update({"camera": -1, "free": free})
        return view

    def marks(self, env: Any, observation: Any) -> Any:
        """What its `render` would add to the scene at this step, as plain data."""

    def place_marks(self, mujoco: Any, model: Any, data: Any, marks: Any) -> None:
        """In the render process, after `mj_forward`."""

    # For a replay of actions.

    def maker(self, env: Any, spec: Any) -> functools.partial[Any] | None:
        """What makes a second env like it."""
        return None

    def is_replayable(self, module: str) -> bool:
        """Whether the episodes of its envs follow from `before_reset` and the actions."""
        return module.startswith(self.known)

    def has_few_numbers(self, env: Any) -> bool:
        """Whether its attribute `state` is all that moves, and can be kept at each step."""
        return False

    def before_reset(self, env: Any, seed: Any = None, options: Any = None, **more: Any) -> Start:
        if options is not None:
            more["options"] = plain.copy_of(options)
        if seed is not None:
            return Start({**more, "seed": seed})
        generator = _generator_of(env)
        if isinstance(generator, np.random.RandomState):
            return Start(more, generator.get_state())
        if isinstance(generator, np.random.Generator):
            return Start(more, generator.bit_generator.state)
        return Start(more)

    def after_reset(self, env: Any, start: Any) -> Start:
        """Given what `before_reset` gave, just before the first step."""
        self.find_new_generator(env, start)
        return start  # type: ignore[no-any-return]

    def find_new_generator(self, env: Any, start: Start) -> None:
        """An unseeded env makes its generator when it first needs it. That still has its seed."""
        if start.generator is None and "seed" not in start.arguments:
            generator = _generator_of(env)
            if isinstance(generator, np.random.Generator):
                bits: Any = generator.bit_generator
                start.generator = type(bits)(bits._seed_seq).state

    def restart(self, env: Any, start: Start) -> Any:
        """In the render process. Returns the first observation."""
        generator = None if start.generator is None else getattr(env, "np_random", None)
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = start.generator
        elif generator is not None:
            generator.set_state(start.generator)
        return self.read_reset(env, env.reset(**start.arguments))

    def after_step(self, env: Any, action: Any) -> Any:
        """What `repeat` needs."""
        return action

    def repeat(self, env: Any, kept: Any) -> Step | None:
        """None if the step is not as the real one was."""
        return self.read_step(env, kept, env.step(kept))

    def checksum(self, observation: Any) -> int:
        return checksum(observation)

    # For an env that draws itself.

    def render_mode(self, env: Any) -> str | None:
        """The one that it was given."""
        mode = field(env, "render_mode")
        return mode if isinstance(mode, str) else None

    def declared_modes(self, env: Any) -> list[str]:
        """`env` may be its class."""
        metadata = (
            getattr(env, "metadata", None) if isinstance(env, type) else field(env, "metadata")
        )
        if not isinstance(metadata, dict):
            return []
        return list(metadata.get("render_modes") or metadata.get("render.modes") or ())

    def render_modes(self, env: Any) -> list[str]:
        """The usual ones, best first."""
        declared = self.declared_modes(env)
        return sorted(_MODES, key=lambda mode: mode not in declared)

    def call_for(self, env: Any, mode: str) -> RenderCall:
        takes_mode = "mode" in inspect.signature(env.render).parameters
        return RenderCall({"mode": mode} if takes_mode else {}, {"render_mode": mode})


def _generator_of(env: Any) -> Any:
    """gymnasium's `np_random` is a property, which would make one."""
    return field(env, "_np_random") or field(env, "np_random")


def _ends_of_agents(terminated: dict[Any, Any], truncated: dict[Any, Any]) -> tuple[bool, bool]:
    """RLlib's `MultiAgentEnv` lists only some agents, and speaks of the episode as "__all__"."""
    if "__all__" in terminated or "__all__" in truncated:
        return bool(terminated.get("__all__")), bool(truncated.get("__all__"))
    is_over = bool(terminated) and all(terminated[a] or truncated.get(a) for a in terminated)
    is_limit = is_over and any(truncated.values())
    return is_over and not is_limit, is_limit


def _is_set(flag: Any) -> bool:
    """One flag, or one for each agent."""
    if isinstance(flag, dict):
        return bool(flag.get("__all__", flag and all(flag.values())))
    return flag if type(flag) is bool else bool(np.all(flag))
