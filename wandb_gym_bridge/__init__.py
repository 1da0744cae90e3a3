"""Import this before `wandb.init(monitor_gym=True)`, and your agent's videos reach the run."""

import operator
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, SupportsFloat, SupportsIndex, TypeVar

from ._core import training_step
from ._sources.watch import watcher as _watcher
from ._transport import phase as _phase
from ._wiring import installation, lifecycle, record_switch

_Env = TypeVar("_Env")

__version__ = "0.2.0"
__all__ = [
    "configure",
    "episodes",
    "evaluation",
    "follow",
    "install",
    "log_poses",
    "log_video",
    "monitor",
    "page",
    "set_step",
    "steps",
    "uninstall",
    "video",
    "watch",
]


def install() -> None:
    """Hook wandb and the recorders. The import does this; calling it again changes nothing.

    Example:
        wandb_gym_bridge.uninstall()
        wandb_gym_bridge.install()
    """
    installation.install()


def uninstall() -> None:
    """Deliver what is pending, then restore every original.

    Example:
        wandb_gym_bridge.uninstall()
    """
    installation.uninstall()


def monitor() -> None:
    """Monitor the live run, or else the next one, as if it had `monitor_gym=True`.

    Example:
        wandb.init()
        wandb_gym_bridge.monitor()
    """
    install()
    lifecycle.monitor()


def watch(folder: str | os.PathLike[str]) -> None:
    """Also deliver the videos that appear under a folder during any monitored run.

    It calls `monitor`, so the live run, or else the next one, needs no flag.

    Args:
        folder: Where your code writes mp4, mov, mkv, webm, avi or gif files. It need not exist yet.

    Raises:
        TypeError: If `folder` is not a string or a path.
        NotADirectoryError: If it is a file.

    Example:
        wandb_gym_bridge.watch("logs/videos")
    """
    _watcher().add(folder)
    monitor()


def configure(**settings: Any) -> None:
    """Change settings, here and in workers.

    Args:
        **settings: Any of those in docs/reference.md. `None` stands for a setting's default.

    Raises:
        TypeError: For an unknown name. Nothing is changed.
        ValueError: For a bad value. Nothing is changed.

    Example:
        wandb_gym_bridge.configure(stream=True, min_interval=600)
    """
    lifecycle.configure(settings)


def follow(env: _Env) -> _Env:
    """Under `record`, follow an env that has no known base class, from its next reset.

    It counts as naming the env's class in `record_envs`, so its `render` is called during
    training, for as many episodes as `record_budget` allows.

    Args:
        env: Any object whose class has `reset`, `step` and `render`. Its `step` returns the
            observation, the reward and `done`, or four or five values as gym and gymnasium do.

    Returns:
        The same env, unchanged.

    Raises:
        TypeError: If one of those methods is missing.

    Example:
        env = wandb_gym_bridge.follow(Snake())
    """
    record_switch.follow(env)
    return env


def set_step(n: SupportsIndex) -> None:
    """Say how far training has come, in a loop that the bridge cannot see into.

    Episodes and clips that end from now on have this step. It is in their captions, and is the
    `global_step` of a clip's own row. It holds until the next call, or the run's end.

    Args:
        n: The training step, a whole number.

    Raises:
        TypeError: If `n` is not a whole number.

    Example:
        for step in range(1000):
            wandb_gym_bridge.set_step(step)
    """
    training_step.progress().tell(operator.index(n))


def evaluation() -> AbstractContextManager[None]:
    """Mark the episodes and clips of a `with` block as evaluation, so that they go under `eval/`.

    It holds for this thread and for worker processes. You need it only where no calling
    function's name says so, as `evaluate` and `test_agent` do.

    Returns:
        A context manager. Blocks may be nested.

    Example:
        with wandb_gym_bridge.evaluation():
            play(env, policy)
    """
    return _phase.evaluation()


def log_video(
    video: Any,
    *,
    key: str | None = None,
    fps: float = 30,
    episode_return: SupportsFloat | None = None,
) -> None:
    """Send one video to the run, from any process, by the same rules as a recorder's clip.

    Args:
        video: The path of a video file, an array or tensor of frames, or an iterable of frames.
            Frames may be grey, RGB or RGBA, with their channels first or last. Floats run from
            0 to 1, or to 255. A batch of videos, in five dimensions, becomes one tiled video.
        key: Its key. By default it is chosen as for any clip.
        fps: Frames a second. A file keeps its own rate.
        episode_return: The return to show in the caption, and to rank by under `best_worst_of`.

    Raises:
        TypeError: If `video` is none of those.
        ValueError: For a bad argument, or a shape that is no video or could be read two ways.

    Example:
        frames = numpy.zeros((60, 64, 96, 3), numpy.uint8)
        wandb_gym_bridge.log_video(frames, key="rollouts", episode_return=12.5)
    """
    from ._sources.log_video import log_video

    log_video(video, key, fps, episode_return)


def log_poses(
    model: Any,
    qpos: Any,
    *,
    key: str | None = None,
    fps: float = 30,
    episode_return: SupportsFloat | None = None,
    camera: str | int | None = None,
    mocap_pos: Any = None,
    mocap_quat: Any = None,
) -> None:
    """Send a MuJoCo rollout to the run as a video. It returns at once, and is rendered later.

    Args:
        model: A `mujoco.MjModel`, or the path of its XML file.
        qpos: The pose at each step, in the shape (steps, nq), as numpy, JAX or torch.
        key: Its key. By default it is chosen as for any clip.
        fps: Steps a second. For real time, give `1 / env.dt`.
        episode_return: The return to show in the caption, and to rank by under `best_worst_of`.
        camera: The name or number of one of the model's. By default the agent is kept in view.
        mocap_pos: The positions of the mocap bodies, such as targets, as (steps, nmocap, 3).
        mocap_quat: Their orientations, as (steps, nmocap, 4).

    Raises:
        TypeError: If `model` is neither.
        ValueError: For a bad argument, or a shape that does not fit the model.

    Example:
        wandb_gym_bridge.log_poses(env.mj_model, rollout.data.qpos, fps=1 / env.dt)
    """
    from ._record.run_process.log_poses import log_poses

    arrays = {"qpos": qpos, "mocap_pos": mocap_pos, "mocap_quat": mocap_quat}
    log_poses(model, arrays, key, fps, episode_return, camera)


def episodes(*runs: str | os.PathLike[str]) -> Any:
    """The episodes that `record` has kept, as a pandas DataFrame with a row for each.

    Args:
        *runs: Each a name, an id, a pattern, a folder or a zip, or a run or a sweep in W&B, by its
            URL or as entity/project/id. By default, the latest run below the working folder.

    Returns:
        The columns of `render --list --json`, with one named `terms/NAME` for each term.

    Raises:
        LookupError: If there is no such run, or it has no episodes.
        ModuleNotFoundError: If pandas is not installed.

    Example:
        table = wandb_gym_bridge.episodes("ppo-seed1", "ppo-seed2")
    """
    from ._notebook import tables

    return tables.episodes(runs)


def steps(run: str | os.PathLike[str], episode: str) -> Any:
    """One episode, as a pandas DataFrame with a row for each step.

    Args:
        run: As for `episodes`.
        episode: A value of that table's column `id`.

    Returns:
        The reward, its terms, the action and the other numbers of `info`, indexed from step 1.

    Raises:
        LookupError: If there is no such episode, or its steps were not kept.
        ModuleNotFoundError: If pandas is not installed.

    Example:
        wandb_gym_bridge.steps("ppo-seed1", worst["id"]).filter(like="terms/").plot()
    """
    from ._notebook import tables

    return tables.steps(run, episode)


def video(run: str | os.PathLike[str], episode: str, *, camera: str | None = None) -> Path:
    """Render one episode, as `render` does.

    Args:
        run: As for `episodes`.
        episode: A value of that table's column `id`.
        camera: One of a MuJoCo model's.

    Returns:
        The path of an mp4 in the cache. As the value of a notebook's cell, it plays there.

    Raises:
        LookupError: If there is no such episode, or it has no picture.
        RuntimeError: If it cannot be drawn here. The message has the cause.

    Example:
        shutil.copy(wandb_gym_bridge.video("ppo-seed1", worst["id"]), "worst.mp4")
    """
    from ._notebook import media

    return media.video(run, episode, camera)


def page(*runs: str | os.PathLike[str], episodes: Iterable[str] = ()) -> Path:
    """The viewer's page in one file, as `render --one-file` writes it.

    Args:
        *runs: As for `episodes`.
        episodes: The ids of those whose videos it holds. By default, each run's first, last, best
            and worst, its failures and a few between.

    Returns:
        The path of an HTML file in the cache. As the value of a notebook's cell, it shows there.

    Raises:
        LookupError: If there is no such run or episode.

    Example:
        wandb_gym_bridge.page("ppo-seed1", "ppo-seed2")
    """
    from ._notebook import media

    return media.page(runs, (episodes,) if isinstance(episodes, str) else tuple(episodes))


install()
