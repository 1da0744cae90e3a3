"""Gymnasium-Robotics' arms and hands, which show their goals and touches only inside `render`."""

from typing import Any

from . import gymnasium


class Api(gymnasium.Api):
    def marks(self, env: Any, observation: Any) -> Any:
        own = vars(env)
        colours = {}
        if own.get("touch_visualisation") == "on_touch":
            touches = own["data"].sensordata.tolist()
            for sensor, site in own["_touch_sensor_id_site_id"]:
                colours[site] = own["touch_color" if touches[sensor] else "notouch_color"]
        goals = observation["desired_goal"].tolist(), observation["achieved_goal"].tolist()
        return goals, own.get("target_position") == "ignore", colours

    def place_marks(self, mujoco: Any, model: Any, data: Any, marks: Any) -> None:
        def find(kind: str, name: str) -> int:
            return int(mujoco.mj_name2id(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind}"), name))

        (desired, achieved), is_aside, colours = marks
        if find("JOINT", "target:joint") >= 0:  # a hand's goal is an object's pose
            data.joint("target:joint").qpos = desired
            if is_aside:
                data.joint("target:joint").qpos[0] += 0.15
            if (hidden := find("GEOM", "object_hidden")) >= 0:
                model.geom_rgba[hidden, 3] = 1
            mujoco.mj_forward(model, data)
        for name, points in (("target", desired), ("finger", achieved)):
            for number in range(len(points) // 3):
                if (site := find("SITE", f"{name}{number}")) >= 0:
                    data.site_xpos[site] = points[3 * number : 3 * number + 3]
        for site, colour in colours.items():
            model.site_rgba[site] = colour
