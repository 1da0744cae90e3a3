"""Keeps this process from changing any file outside one folder, and from reaching W&B.

It is for code that means no harm, such as an `__init__` that clears its results.
"""

import ctypes
import os
import struct
import sys
import tempfile
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import wrapt

from ..._media.ffmpeg import Ffmpeg

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC
# Python's audit events, each with the places of the paths that it changes.
_CHANGES = {
    **dict.fromkeys(("os.chmod", "os.chown", "os.mkdir", "os.remove", "os.rmdir"), (0,)),
    **dict.fromkeys(("os.truncate", "os.utime", "shutil.rmtree", "sqlite3.connect"), (0,)),
    **dict.fromkeys(("os.link", "os.rename"), (0, 1)),
    "os.symlink": (1,),
}
_REACHING_OUT = frozenset(
    {"os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.startfile", "os.system"}
    | {"socket.connect", "socket.sendto", "subprocess.Popen"}
)


def confine_to(folder: Path) -> None:
    """For the rest of the process's life."""
    folder = folder.resolve()
    sys.argv[1:] = []
    sys.dont_write_bytecode = True
    tempfile.tempdir = os.environ["TMPDIR"] = str(folder)
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        del os.environ[name]
    os.environ.update(WANDB_MODE="disabled", WANDB_ERROR_REPORTING="false")
    wrapt.register_post_import_hook(_disable, "wandb")
    if sys.platform == "linux":
        _landlock([folder, Path("/dev")])
    sys.addaudithook(lambda event, arguments: _audit(folder, event, arguments))


def _disable(wandb: ModuleType) -> None:
    """An env may log as it steps, with or without a run of its own."""

    def init(*_args: Any, **_kwargs: Any) -> Any:
        return wandb.run

    wandb.init(mode="disabled")
    vars(wandb)["init"] = init


def _audit(folder: Path, event: str, arguments: tuple[Any, ...]) -> None:
    if event in _REACHING_OUT and not _is_starting_our_ffmpeg():
        raise PermissionError(f"kept code may start no process and open no connection ({event})")
    is_writing = event == "open" and arguments[2] & _WRITING
    for place in (0,) if is_writing else _CHANGES.get(event, ()):
        path = arguments[place]
        name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else os.devnull
        if name != os.devnull and not Path(name).resolve().is_relative_to(folder):
            raise PermissionError(f"kept code may not change {name}")


def _is_starting_our_ffmpeg() -> bool:
    ours = Ffmpeg.__init__.__code__
    return any(frame.f_code is ours for frame, _ in traceback.walk_stack(sys._getframe()))


def _landlock(folders: list[Path]) -> None:
    """Linux's own guard, where it has that, also holds for libraries that bypass Python."""
    create_ruleset, add_rule, restrict_self = 444, 445, 446  # system calls
    set_no_new_privileges = 38
    libc = ctypes.CDLL(None)
    version = libc.syscall(create_ruleset, None, 0, 1)
    if version < 1:
        return
    # Writing a file, and removing or making anything. Later versions add moving and truncating.
    rights = {1: 0x1FF2, 2: 0x3FF2}.get(version, 0x7FF2)
    ruleset = libc.syscall(create_ruleset, struct.pack("=Q", rights), 8, 0)
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        libc.syscall(add_rule, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    libc.prctl(set_no_new_privileges, 1, 0, 0, 0)
    libc.syscall(restrict_self, ruleset, 0)
    os.close(ruleset)
