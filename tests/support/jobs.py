"""Jobs that a scheduler kills."""

import signal

import psutil


def kill_job(process):
    """As a scheduler does: wandb's service dies too, with what it has not sent."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for member in family:
        member.kill()
    assert process.wait() == -signal.SIGKILL


def waiting_job(scripts, code, env=None):
    header = "import time, wandb_gym_bridge, wandb\nfrom tests.support.clips import deliver\n"
    ending = "\nprint('ready', flush=True)\ntime.sleep(200)"
    process = scripts.start(scripts.write(code + ending, header), env=env)
    assert process.stdout.readline() == "ready\n"
    return process
