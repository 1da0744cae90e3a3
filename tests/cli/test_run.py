import signal
from pathlib import Path

import pytest

from ..support.clips import traces

pytestmark = pytest.mark.once
RUN = ("-m", "wandb_gym_bridge", "run")
MIRROR = """
import sys
print(sys.argv, __name__, __file__, __package__, sys.path)
print(input(), vars(sys.modules["__main__"]) is globals())
print({"torch", "gymnasium", "wandb", "numpy", "moviepy", "ray", "click"} & set(sys.modules))
print(getattr(sys, "site_was_customized", None))
raise SystemExit(7)
"""


@pytest.mark.parametrize("target", [("package/train.py",), ("-m", "package.train")])
def test_a_program_sees_what_it_would_under_python(scripts, target):
    Path("package").mkdir()
    Path("package/train.py").write_text(MIRROR)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import sys; sys.site_was_customized = True")
    arguments = (*target, "--stream", "-m", "--", "--help", "a b", "")
    plain, ours = (
        scripts.python(*prefix, *arguments, env={"PYTHONPATH": "site"}, status=7, stdin="typed\n")
        for prefix in ((), RUN)
    )
    assert ours == plain
    assert plain.stdout.endswith("typed True\nset()\nTrue\n")


def test_errors_and_signals_are_the_programs(scripts):
    script = scripts.write("raise ValueError('mine')", header="")
    assert scripts.python(*RUN, script, status=1) == scripts.python(script, status=1)
    process = scripts.start(*RUN, scripts.write("print(flush=True); input()", header=""))
    process.stdout.readline()
    process.terminate()
    assert process.wait() == -signal.SIGTERM


def test_settings_and_spawned_workers(scripts):
    script = scripts.write(
        """
        import wandb
        from tests.support.workers import make_vector, step
        if __name__ == "__main__":
            wandb.init()
            step(envs := make_vector("async", "spawn", count=1))
        """,
        header="",
    )
    scripts.python(
        *RUN, "--monitor-all", "--key", "w{worker}", "--stream", "--max-height=8", script
    )
    (upload,) = scripts.stored.videos
    assert (upload.key, upload.shades) == ("w0", [0, 1])
    assert upload.data.index(b"moov") < 100


def test_a_framework_with_its_own_writer_and_no_flag(scripts):
    """rsl_rl #84."""
    script = scripts.write(
        """
        import pathlib, wandb
        from tests.support.video import mp4
        wandb.init()
        pathlib.Path("logs/videos").mkdir(parents=True)
        pathlib.Path("logs/videos/policy.mp4").write_bytes(mp4())
        """,
        header="",
    )
    scripts.python(*RUN, "--watch", "logs", script)
    assert scripts.stored.names == ["policy.mp4"]


def test_a_bad_option_stops_before_the_program(scripts):
    done = scripts.python(*RUN, "--max-height", "tall", scripts.write("print(1)", ""), status=2)
    assert "must be a whole number" in done.stderr
    assert done.stdout == ""


def test_record_says_so_if_no_run_was_started(scripts):
    script = scripts.write("print('trained')", header="")
    scripts.python(*RUN, "--record", script, warnings=["script.py never called wandb.init"])


@pytest.mark.parametrize("how", ["exec(code)", "subprocess.run([sys.executable, '-c', code])"])
def test_record_is_silent_if_any_process_started_a_run(scripts, how):
    header = "import subprocess, sys\ncode = 'import wandb; wandb.init()'\n"
    scripts.python(*RUN, "--record", scripts.write(how, header))
    assert scripts.stored.exit_code == 0
    assert not traces()


def test_help_names_what_each_option_takes(scripts):
    text = scripts.python(*RUN, "--help").stdout
    assert "--record-every SECONDS" in text
    assert "TEXT" not in text
