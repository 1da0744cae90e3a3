"""Import order, versions that do not fit, and uninstalling."""

import functools
import re
import sys

import gymnasium as gym
import pytest
import wandb
from packaging.requirements import Requirement

import wandb_gym_bridge
from wandb_gym_bridge._core import patching

from .support.envs import record, recorded, start
from .support.scripts import ROOT


def test_the_import_loads_nothing_heavy_and_init_needs_no_gym(scripts):
    """The second half is tianshou #896."""
    done = scripts.run(
        """
        import sys
        import wandb_gym_bridge
        heavy = {"torch", "gym", "gymnasium", "stable_baselines3", "moviepy", "ray"}
        assert not (heavy | {"wandb", "numpy"}) & set(sys.modules)
        sys.modules.update(gym=None, gymnasium=None)
        from wandb import init
        init(monitor_gym=True).finish()
        assert not [name for name in heavy if sys.modules.get(name)]
        """,
        header="",
    )
    assert "No recorder was made" in done.stderr


@pytest.mark.once
@pytest.mark.parametrize(("python", "newest"), [("3.14", "2.2.1"), ("3.15", "1.0.3")])
def test_no_moviepy_is_taken_whose_pillow_needs_a_compiler(python, newest):
    lines = re.findall(r'"(moviepy.*)"', (ROOT / "pyproject.toml").read_text())
    (moviepy,) = [
        each
        for each in map(Requirement, lines)
        if not each.marker or each.marker.evaluate({"python_version": python})
    ]
    assert max(moviepy.specifier.filter(["1.0.3", "2.0.0", "2.1.2", "2.2.1"])) == newest


def test_importing_last_after_wandbs_own_patch(scripts):
    scripts.run(
        """
        import wandb
        from gymnasium.utils.save_video import save_video
        from tests.support.envs import *
        wandb.gym.monitor()
        env = start(recorded())
        import wandb_gym_bridge
        wandb.init(monitor_gym=True)
        env.close()
        save_video([frame(9), frame(8)], "saved", fps=FPS)
        """,
        header="",
    )
    assert [upload.shades for upload in scripts.stored.videos] == [[0, 1], [9, 8]]


def test_importing_after_a_monitored_init_takes_the_run_over(scripts):
    scripts.run(
        """
        import wandb
        from tests.support.envs import record
        wandb.init(monitor_gym=True)
        import wandb_gym_bridge
        record()
        """,
        header="",
        warnings=[r"monitor\(\)"],
    )
    assert len(scripts.stored.videos) == 1


def test_importing_after_a_plain_init_says_to_call_monitor(runs, said):
    wandb_gym_bridge.uninstall()
    run = runs.init(monitor_gym=False)
    run.log({"loss": 1}, step=3)
    wandb_gym_bridge.install()
    record(name_prefix="missed")
    assert "call wandb_gym_bridge.monitor()" in said.one_warning()
    wandb_gym_bridge.monitor()
    record()
    run.log({"loss": 0}, step=1)
    assert runs.finish(run).names == ["rl-video-episode-0.mp4"]


def test_uninstall_restores_every_original_and_install_is_idempotent(runs):
    runs.finish(runs.init())  # which patches more
    patched = list(patching._patches)
    assert {"start", "__init__", "_update", "_log", "exit"} <= {name for _, name in patched}

    def attributes():
        return [vars(owner).get(name) for owner, name in patched]

    installed = attributes()
    wandb_gym_bridge.install()
    assert attributes() == installed
    ours = [patching.replacement(*each) for each in patched]
    wandb_gym_bridge.uninstall()
    originals = attributes()
    assert not [each for each in originals if any(each is other for other in ours)]
    wandb_gym_bridge.install()
    assert attributes() != originals
    wandb_gym_bridge.uninstall()
    assert attributes() == originals


@pytest.mark.parametrize("stream", [False, True])
def test_uninstall_delivers_what_is_pending_and_then_nothing(runs, run, stream):
    wandb_gym_bridge.configure(stream=stream)
    env = start(recorded())
    wandb_gym_bridge.uninstall()
    env.close()
    record()
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]


def test_someone_elses_wrapper_survives_uninstall_and_nothing_doubles(runs, monkeypatch):
    run_class, calls = wandb.sdk.wandb_run.Run, []
    ours = run_class._log

    @functools.wraps(ours)
    def theirs(*args, **kwargs):
        calls.append(1)
        return ours(*args, **kwargs)

    monkeypatch.setattr(run_class, "_log", theirs)
    wandb_gym_bridge.uninstall()
    wandb_gym_bridge.install()
    assert run_class._log is theirs
    run = runs.init()
    record()
    run.log({"loss": 1})
    assert len(runs.finish(run).videos) == len(calls) == 1


@pytest.fixture
def future_gymnasium(monkeypatch):
    wandb_gym_bridge.uninstall()
    monkeypatch.setattr(gym, "__version__", "9.0.0a1")
    yield
    wandb_gym_bridge.uninstall()


@pytest.mark.needs("gymnasium>=1.2.1")
def test_a_newer_version_is_tried_with_the_newest_shape(future_gymnasium, runs):
    wandb_gym_bridge.install()
    run = runs.init()
    record()
    assert len(runs.finish(run).videos) == 1


@pytest.mark.needs("gymnasium>=1.2.1")
@pytest.mark.parametrize("change", ["has no stop_recording", "is gone"])
def test_a_version_that_does_not_fit_warns_once(future_gymnasium, runs, said, monkeypatch, change):
    if change == "is gone":
        monkeypatch.delattr(gym.wrappers, "RecordVideo")
    else:
        monkeypatch.delattr(gym.wrappers.RecordVideo, "stop_recording")
    wandb_gym_bridge.install()
    assert f"gymnasium 9.0.0a1 is unsupported (wrappers.RecordVideo {change})" in said.one_warning()
    runs.finish(runs.init())
    assert "gymnasium 9.0.0a1 is unsupported" in said.lines[0]


def test_gymnasium_under_the_name_gym(runs, monkeypatch):
    wandb_gym_bridge.uninstall()
    monkeypatch.setitem(sys.modules, "gym", gym)
    wandb_gym_bridge.install()
    run = runs.init()
    record()
    assert len(runs.finish(run).videos) == 1
    wandb_gym_bridge.uninstall()


@pytest.mark.once
def test_nothing_is_said_after_uninstall(scripts):
    script = scripts.write("wandb_gym_bridge.uninstall()", header="import wandb_gym_bridge\n")
    scripts.python("-m", "wandb_gym_bridge", "run", "--record", script)


@pytest.mark.once
@pytest.mark.needs("pygame-ce")
def test_record_works_on_a_wandb_that_has_dropped_its_gym_integration(scripts):
    scripts.run(
        """
        import sys, wandb
        del wandb.gym, wandb.patched["gym"]
        sys.modules["wandb.integration.gym"] = None
        import gymnasium, wandb_gym_bridge
        from tests.support.envs import play
        with wandb.init():
            play(gymnasium.make("CartPole-v1"))
        """,
        header="",
        env={"WANDB_GYM_BRIDGE_RECORD": "1"},
    )
    assert scripts.stored.videos


def test_installing_again_leaves_no_more_hooks_waiting_for_imports(mocker):
    registered = mocker.spy(patching.wrapt, "register_post_import_hook")
    wandb_gym_bridge.uninstall()
    wandb_gym_bridge.install()
    assert registered.call_args_list
    assert [
        call.args[1] for call in registered.call_args_list if call.args[1] not in sys.modules
    ] == []
