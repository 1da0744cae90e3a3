"""Finds a way for MuJoCo to render that needs no display and no GPU memory."""

from __future__ import annotations

import glob
import os
import subprocess
import sys

CURE = "Install OSMesa (Debian, Ubuntu: apt install libosmesa6; conda: mesalib) or Mesa's EGL."
_TRIAL = """
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
"""


def find() -> dict[str, str] | None:
    """The variables to set before MuJoCo is imported, or None if nothing works."""
    for variables in _candidates():
        # A backend is chosen once per process, and one that fails can abort it.
        command = [sys.executable, "-c", _TRIAL]
        trial = subprocess.run(command, env={**os.environ, **variables}, capture_output=True)
        if trial.returncode == 0:
            return variables
    return None


def _candidates() -> list[dict[str, str]]:
    if sys.platform != "linux":
        return [{}]
    found = [{"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}]
    if mesa := glob.glob("/usr/share/glvnd/egl_vendor.d/*mesa*.json"):
        software = {"__EGL_VENDOR_LIBRARY_FILENAMES": mesa[0], "LIBGL_ALWAYS_SOFTWARE": "1"}
        found.append({"MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "egl", **software})
    if os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY"):
        found.append({})  # the user's own way, though it may be the GPU
    return found
