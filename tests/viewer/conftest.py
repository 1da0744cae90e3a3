import shutil
import threading
from pathlib import Path

import pytest

from wandb_gym_bridge._record.run_process import render_process
from wandb_gym_bridge._viewer import on_demand
from wandb_gym_bridge._viewer.live_runs import LiveRuns
from wandb_gym_bridge._viewer.server import POLL_SECONDS, Server

from ..support.clocks import clock  # noqa: F401
from ..support.kept import begin, train  # noqa: F401
from ..support.scripts import TIMEOUT


@pytest.fixture
def serve(monkeypatch, tmp_path):
    """Starts the server of `view` in this process, and gives its address."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    # Other tests leave no core free.
    monkeypatch.setattr(render_process, "_lower_priority", lambda pid: None)
    monkeypatch.setattr(on_demand, "FORGET_SECONDS", TIMEOUT)
    servers = []

    def serve(*names, is_trusted=False, **options):
        servers.append(Server(LiveRuns(names, print), 0, is_trusted, **options))
        threading.Thread(target=servers[-1].serve_forever, args=[POLL_SECONDS]).start()
        return servers[-1].address

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=TIMEOUT * 1000 / 4)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium, serve):
    """Opens an address, or a folder's page. An error in the console fails the test."""
    from .pages import Viewer

    viewers = []

    def visit(where, **options):
        address = where if "://" in where else Path(where, "index.html").absolute().as_uri()
        viewers.append(Viewer(chromium, address, **options))
        return viewers[-1]

    yield visit
    errors = [error for viewer in viewers for error in viewer.errors]
    for viewer in viewers:
        viewer.page.context.close()
    assert not errors
