"""Finds a way for MuJoCo to render that needs no display and no GPU memory."""

import ctypes
import functools
import glob
import os
import subprocess
import sys

_LINUX_CURE = (
    "Install OSMesa (Debian, Ubuntu: apt install libosmesa6). Without root, run "
    "`conda install -c conda-forge mesalib libegl libgl` and activate that environment. "
    "On a GPU node, set MUJOCO_GL=egl."
)
# MuJoCo can use OSMesa and EGL only on Linux.
_CURES = {
    "darwin": (
        "Unset MUJOCO_GL, and log in to the Mac's desktop as this user: MuJoCo needs that session "
        "and a GPU. Or run `wandb-gym-bridge render` on another machine."
    ),
    "win32": (
        "Unset MUJOCO_GL, and install the driver of your GPU. With no GPU, install Mesa's "
        "software driver from github.com/pal1000/mesa-dist-win."
    ),
}
_TRIAL = """
import sys
sys.path[:] = sys.argv[1:]
import mujoco
context = mujoco.GLContext(8, 8)
context.make_current()
mujoco.MjrContext(mujoco.MjModel.from_xml_string("<mujoco/>"), 100)
"""


@functools.cache
def set_up() -> str:
    """Call it before MuJoCo is imported. Returns the cause and the cure, if nothing works."""
    for variables in _candidates():
        # A backend is chosen once per process, and one that fails can abort it.
        command = [sys.executable, "-c", _TRIAL, *sys.path]
        trial = subprocess.run(command, env={**os.environ, **variables}, capture_output=True)
        if trial.returncode == 0:
            for library in filter(None, variables.pop("LD_PRELOAD", "").split(":")):
                ctypes.CDLL(library)
            os.environ.update(variables)
            return ""
    error = trial.stderr.decode(errors="replace").partition("Exception ignored")[0]
    error = error.strip().rpartition("\n")[2][:300]
    if "No module named" in error:
        return f"MuJoCo cannot be imported ({error})."
    cure = _CURES.get(sys.platform, _LINUX_CURE)
    return f"No OpenGL library works here (the last one gave {error}). {cure}"


def _candidates() -> list[dict[str, str]]:
    if sys.platform != "linux":
        return [{}]
    found = [{"MUJOCO_GL": "osmesa", "PYOPENGL_PLATFORM": "osmesa"}]
    for root in filter(None, ("/usr", os.environ.get("CONDA_PREFIX"))):
        for vendor in glob.glob(f"{glob.escape(root)}/share/glvnd/egl_vendor.d/*mesa*.json"):
            software = {"__EGL_VENDOR_LIBRARY_FILENAMES": vendor, "LIBGL_ALWAYS_SOFTWARE": "1"}
            software["MUJOCO_EGL_DEVICE_ID"] = "0"  # the user's number is that of a GPU
            if root != "/usr":  # only conda's own Python would look there
                software["LD_PRELOAD"] = f"{root}/lib/libEGL.so.1:{root}/lib/libGL.so.1"
            found.append({"MUJOCO_GL": "egl", "PYOPENGL_PLATFORM": "egl", **software})
    if os.environ.get("MUJOCO_GL") or os.environ.get("DISPLAY"):
        found.append({})  # the user's own way, though it may be the GPU
    return found
