"""The `view` command, and whom its server answers."""

import http.client
import json
import os
import re
import signal
import socket
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from click.testing import CliRunner

from wandb_gym_bridge._cli import main
from wandb_gym_bridge._viewer import cache, on_demand

from ..record.known import known
from ..support.scripts import wait_until

pytestmark = pytest.mark.once
VIEW = ("-c", "import tests.record.known, wandb_gym_bridge._cli as cli; cli.main()", "view")


def get(address, path="", **headers):
    """`path` is sent as it is. With a slash first, it replaces the address's token."""
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port)
    connection.request("GET", path if path.startswith("/") else parts.path + path, headers=headers)
    response = connection.getresponse()
    return response.status, response.read()


def ask(address, path):
    return json.loads(get(address, path)[1])


def wait_for(field, address, key):
    """Asks for the episode's video until the answer has that field."""
    status = {}

    def has_come():
        status.update(ask(address, f"render?episode={key}"))
        assert "problem" not in status
        return status.get(field)

    wait_until(has_come)
    return status[field]


def rendered(address, key):
    return wait_for("video", address, key)


def keys(address):
    (job,) = ask(address, "catalogue?is_new=true")["jobs"]
    (line,) = ask(address, f"lines?run={job['run']}&job={job['name']}")
    return [f"{job['run']}/{job['name']}/{each}" for each in re.findall(".{24}", line["ids"])]


def renders_of(pid):
    processes = psutil.process_iter(["ppid", "cmdline", "nice"])
    return [
        each
        for each in processes
        if each.info["ppid"] == pid and "render_program" in str(each.info)
    ]


def test_only_a_request_with_the_token_and_its_own_host_is_answered(train, serve):
    train([1])
    address = serve()
    video = f"videos/{rendered(address, keys(address)[0])}"
    for path in ("", "main.js", "plotly.min.js", "catalogue", video):
        assert get(address, path)[0] == 200
        assert get(address, path, Host="localhost:9999")[0] == 200  # through ssh -L
        assert get(address, path, Host="example.com")[0] == 403
        assert get(address, path, Host="localhost.example.com")[0] == 403
        assert get(address, f"/{path}")[0] == 403
        assert get(address, f"/wr%C3%B6ng/{path}")[0] == 403
    assert get(address, video, Range="bytes=4-7") == (206, b"ftyp")


def test_it_serves_its_own_files_and_nothing_else(train, serve):
    train([1])
    address = serve()
    Path("cache/wandb-gym-bridge/secret.mp4").write_text("secret")
    for path in ("../server.py", "..%2Fserver.py", "videos/../secret.mp4", "videos/", "wandb"):
        assert get(address, path)[0] == 404
    assert "no longer kept" in ask(address, "episode?episode=../../x")["problem"]


def test_a_render_tells_its_progress_and_ends_when_no_page_asks(train, serve, monkeypatch):
    train([1], env=known(on_render="hang", at=2))
    address = serve()
    wait_until(lambda: wait_for("share", address, keys(address)[0]) == 3 / 4)
    assert renders_of(os.getpid())
    monkeypatch.setattr(on_demand, "FORGET_SECONDS", 0)
    wait_until(lambda: not renders_of(os.getpid()))


def test_the_videos_that_were_played_longest_ago_leave_the_cache(train, serve, monkeypatch):
    train([1, 2, 3])
    address = serve()
    folder = Path("cache/wandb-gym-bridge/videos")
    first, second, third = keys(address)
    size = (folder / rendered(address, first)).stat().st_size
    monkeypatch.setattr(cache, "MAX_BYTES", 2.5 * size)
    staying = {rendered(address, second), rendered(address, third)}
    assert {path.name for path in folder.glob("*.mp4")} == staying


def test_a_cache_that_cannot_be_written_costs_no_video(train, serve):
    train([1])
    Path("cache").touch()
    address = serve()
    assert get(address, f"videos/{rendered(address, keys(address)[0])}")[0] == 200


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's priorities")
def test_the_command_renders_at_low_priority_and_ctrl_c_ends_its_renders(train, scripts):
    train([1], env=known(on_render="hang", at=2))
    Path("tmp").mkdir()
    env = {"SSH_CONNECTION": "x", "XDG_CACHE_HOME": "cache", "TMPDIR": os.path.abspath("tmp")}
    view = scripts.start(*VIEW, env=env)
    address = view.stdout.readline().strip()
    port = urlsplit(address).port
    listening = [each for each in psutil.Process(view.pid).net_connections() if not each.raddr]
    assert [tuple(each.laddr) for each in listening] == [("127.0.0.1", port)]
    (key,) = keys(address)
    found = []

    def is_rendering():  # on a busy machine it may be forgotten between two requests
        wait_for("has_begun", address, key)
        found[:] = renders_of(view.pid)
        return found and found[0].info["nice"] == 19

    wait_until(is_rendering)
    (process,) = found
    view.send_signal(signal.SIGINT)
    done = scripts.finish(view)
    assert done.stdout == ""
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in done.stderr
    assert "Traceback" not in done.stderr
    wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    assert not list(Path("tmp").iterdir())


def test_it_opens_the_browser_with_a_command_that_lets_nobody_else_in(scripts):
    Path("browser").write_text('#!/bin/sh\necho "$1" >part && mv part opened\n')
    Path("browser").chmod(0o700)
    env = {"BROWSER": os.path.abspath("browser"), "SSH_CONNECTION": None, "XDG_CACHE_HOME": "cache"}
    view = scripts.start(*VIEW, env=env)
    wait_until(Path("opened").exists)
    given = Path("opened").read_text().strip()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(given) as page:
        assert page.url == view.stdout.readline().strip()
    assert get(given)[0] == 403  # for another user, who has seen it in `ps`
    view.terminate()
    scripts.finish(view)


def test_a_port_that_is_taken_and_an_unknown_run_are_clear_errors(serve):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = CliRunner().invoke(main, ["view", "--no-browser", "--port", str(port)])
    assert (done.exit_code, f"Port {port} is taken. Give another" in done.output) == (1, True)
    done = CliRunner().invoke(main, ["view", "--no-browser", "typo"])
    assert (done.exit_code, "There is no run typo" in done.output) == (1, True)


def test_no_training_loads_the_viewers_libraries(scripts):
    code = """
        import sys, gymnasium as gym
        from tests.record.envs import walk
        wandb_gym_bridge.configure(record=True, record_envs="*")
        with wandb.init(mode="offline"):
            walk(gym.make("Walk-v0"))
        ours = {"wandb_gym_bridge._notebook", "wandb_gym_bridge._viewer"}
        assert not {"bottle", "plotly", *ours} & sys.modules.keys()
    """
    scripts.run(code)
