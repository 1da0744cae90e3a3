"""What Windows does differently, injected as faults."""

import os
from collections import Counter
from pathlib import Path

import pytest

from wandb_gym_bridge import configure
from wandb_gym_bridge._core import files

from .support.clips import deliver, placed, traces
from .support.envs import record
from .support.video import shades

pytestmark = pytest.mark.once


def test_a_rename_that_is_refused_for_a_moment_costs_no_clip(runs, run, mocker):
    replace, tries = os.replace, Counter()

    def busy_at_first(source, target):
        tries[str(source)] += 1
        if files.PREFIX in str(source) and tries[str(source)] < 3:
            raise PermissionError(13, "The process cannot access the file")
        replace(source, target)

    mocker.patch("os.replace", busy_at_first)
    configure(stream=True)
    record(episodes=2)
    assert [shades(v.data) for v in runs.finish(run).videos] == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert len(list(Path("videos").iterdir())) == 2
    assert max(tries.values()) >= 3
    assert not traces()


def test_a_video_that_a_player_holds_open_is_kept_and_still_delivered(runs, run, said, mocker):
    unlink = os.unlink

    def refuse(path, **options):
        if Path(path).name == "0.mp4":
            raise PermissionError(13, "The process cannot access the file")
        unlink(path, **options)

    mocker.patch("os.unlink", refuse)
    configure(remove_files=True)
    assert deliver(0).exists()
    assert placed(runs.finish(run)) == [(0, "videos", 0)]
    assert "0.mp4" in said.one_warning()


def test_workers_deliver_with_no_posix_calls_and_with_busy_notices(scripts):
    scripts.run(
        """
        import itertools, multiprocessing, os, pathlib
        import filelock, moviepy, wandb
        from tests.support.envs import record

        def every_other_time(method):
            calls = itertools.count()
            def busy(path, *args, **kwargs):
                if "-notice-" in path.name and next(calls) % 2 == 0:
                    raise PermissionError(13, "The process cannot access the file")
                return method(path, *args, **kwargs)
            return busy

        pathlib.Path.read_bytes = every_other_time(pathlib.Path.read_bytes)
        pathlib.Path.unlink = every_other_time(pathlib.Path.unlink)
        for name in ("fork", "register_at_fork", "getuid", "killpg", "nice", "setpriority"):
            delattr(os, name)

        import wandb_gym_bridge

        if __name__ == "__main__":
            wandb_gym_bridge.configure(stream=True)
            with wandb.init(monitor_gym=True):
                spawn = multiprocessing.get_context("spawn")
                worker = spawn.Process(target=record, args=("videos", None, 4))
                worker.start()
                worker.join()
        """,
        header="",
    )
    assert [video.name for video in scripts.stored.videos] == [
        f"rl-video-episode-{n}.mp4" for n in range(4)
    ]
    assert not traces()
