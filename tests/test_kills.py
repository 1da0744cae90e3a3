"""A finished clip survives SIGKILL, and the next job of its run delivers it, once."""

import re
import shlex
from pathlib import Path

import pytest

from .support.clips import placed, traces
from .support.jobs import kill_job, waiting_job
from .support.scripts import wait_until

UPLOAD = ("-m", "wandb_gym_bridge", "upload", "--id")


def test_the_next_job_delivers_what_a_killed_one_had_finished(scripts, runs):
    process = waiting_job(
        scripts,
        "settings = {'x_file_stream_transmit_interval': 0.1}\n"
        "run = wandb.init(monitor_gym=True, resume='allow', settings=settings)\n"
        "deliver(0); run.log({'loss': 0}, step=0, commit=True); deliver(1); deliver(2); deliver(3)",
    )
    wait_until(lambda: scripts.stored.rows)
    kill_job(process)
    for step in (1, 2):
        run = runs.init(id=scripts.run_id, resume="must")
        run.log({"loss": step}, step=step)
        stored = runs.finish(run)
        assert not traces()
    assert stored.metrics == [(step, {"loss": step}) for step in range(3)]
    assert [(step, number) for step, _, number in placed(stored)] == [
        (0, 0),
        *((1, number) for number in (1, 2, 3)),
    ]


def test_a_clip_whose_row_died_with_the_job_is_logged_again(scripts, runs):
    code = "run = wandb.init(monitor_gym=True)\ndeliver(0); run.log({'a': 0}, commit=False)"
    kill_job(waiting_job(scripts, code))
    run = runs.init(id=scripts.run_id, resume="allow")
    run.log({"a": 0})
    assert placed(runs.finish(run)) == [(0, "videos", 0)]


def test_upload_sends_what_a_killed_job_left(scripts):
    kill_job(waiting_job(scripts, "wandb.init(monitor_gym=True); deliver(0); deliver(1)"))
    assert "2 uploaded" in scripts.python(*UPLOAD, scripts.run_id).stdout
    assert "0 uploaded" in scripts.python(*UPLOAD, scripts.run_id).stdout
    assert scripts.stored.names == ["0.mp4", "1.mp4"]
    assert not traces()


@pytest.mark.once
@pytest.mark.parametrize("project", [None, "mine"])
def test_upload_gives_the_steps_for_a_killed_offline_job(scripts, project):
    code = (
        "run = wandb.init(monitor_gym=True)\n"
        "for _ in range(2000): run.log({'loss': 0})  # wandb writes its file in blocks\n"
        "deliver(0); deliver(1)"
    )
    kill_job(waiting_job(scripts, code, {"WANDB_MODE": "offline", "WANDB_PROJECT": project}))
    env = {"WANDB_PROJECT": None}
    refusal = scripts.python(*UPLOAD, scripts.run_id, env=env, status=1).stderr
    scripts.python("-m", *shlex.split(re.search("`(wandb sync .*?)`", refusal)[1]), env=env)
    assert "2 uploaded" in scripts.python(*UPLOAD, scripts.run_id, env=env).stdout
    assert scripts.stored.names == ["0.mp4", "1.mp4"]
    assert not traces()


@pytest.mark.once
def test_a_live_jobs_outbox_is_left_alone(scripts, runs, said):
    process = waiting_job(scripts, "wandb.init(monitor_gym=True); deliver(0)")
    assert runs.finish(runs.init(id=scripts.run_id, resume="allow")).videos == []
    kill_job(process)
    assert runs.finish(runs.init()).videos == []  # another run
    run = runs.init(id=scripts.run_id, resume="allow")
    run.log({"n": 0})
    assert runs.finish(run).names == ["0.mp4"]


@pytest.mark.once
@pytest.mark.needs("stable-baselines3")
def test_a_real_training_is_stopped_resumed_killed_and_resumed(scripts):
    script = scripts.write("""
        import os, signal, sys, time
        from stable_baselines3 import PPO
        from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecVideoRecorder
        from wandb_gym_bridge.sb3 import WandbCallback

        def leave(*_):
            run.finish(exit_code=1)
            sys.exit(1)

        class Slowing(Tiny):
            def step(self, action):
                if job != "last" and self.clock > 150:
                    open(job, "w").close()
                    time.sleep(200)
                return super().step(action)

        job = sys.argv[1]
        run = wandb.init(monitor_gym=True, resume="allow")
        signal.signal(signal.SIGTERM, leave)
        env = VecMonitor(DummyVecEnv([Slowing]))
        env = VecVideoRecorder(env, "videos", lambda step: step % 20 == 0, 6, job)
        model = PPO("MlpPolicy", env, n_steps=32, batch_size=32, n_epochs=1)
        model.learn(128, callback=WandbCallback())
        env.close()
    """)
    first = scripts.start(script, "stopped")
    wait_until(Path("stopped").exists)
    first.terminate()
    scripts.finish(first, status=1)
    second = scripts.start(script, "killed")
    wait_until(Path("killed").exists)
    kill_job(second)
    scripts.python(script, "last")

    written = sorted(path.name for path in Path("videos").glob("*.mp4"))
    assert {name.partition("-")[0] for name in written} == {"stopped", "killed", "last"}
    assert sorted(scripts.stored.names) == written
    assert not traces()
