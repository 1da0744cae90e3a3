"""Safety-Gymnasium, whose steps have a cost as their third value."""

from typing import Any

from ..traces.trace import Trace
from . import gymnasium
from .generic import Step, View


class Api(gymnasium.Api):
    def __init__(self) -> None:
        self._cost = 0.0

    def name(self, env: Any, spec: Any) -> str:
        return str(env.task_id)

    def read_reset(self, env: Any, result: Any) -> Any:
        self._cost = 0.0
        return result[0]

    def read_step(self, env: Any, action: Any, result: Any) -> Step:
        self._cost += float(result[2])
        return self.read_values(result)

    def read_values(self, result: Any) -> Step:
        observation, reward, *_, terminated, truncated, info = result
        return observation, reward, terminated, truncated, info

    def describe(self, trace: Trace) -> None:
        trace.note = f"cost {self._cost:.6g}"

    def view(self, env: Any) -> View:
        asked = env.render_parameters
        camera = asked.camera_id
        if camera is None:
            camera = asked.camera_name or "vision"
        # Goals and hazards are in groups that MuJoCo hides by default.
        return View(camera=camera, width=asked.width, height=asked.height, geom_groups=[1] * 6)
