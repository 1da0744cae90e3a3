"""The page in a second browser, driven by Mozilla's own client."""

import base64
import shutil
import socket
from pathlib import Path

import pytest

from ..support.kept import render
from ..support.scripts import wait_until

FIREFOX = shutil.which("firefox-esr")
pytestmark = [
    pytest.mark.once,
    pytest.mark.needs("marionette-driver", "playwright"),
    pytest.mark.skipif(not FIREFOX, reason="Firefox ESR is not installed"),
]
_ERRORS = """return Services.console.getMessageArray()
  .filter((each) => each.flags === 0 && /^(http:..127|file:)/.test(each.sourceName))
  .map((each) => each.message)"""


@pytest.fixture
def firefox(tmp_path):
    from marionette_driver.marionette import Marionette

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    browser = Marionette(
        bin=FIREFOX,
        port=port,
        headless=True,
        workspace=str(tmp_path),
        app_args=["--remote-allow-system-access"],  # to read its console
    )
    browser.start_session()
    yield browser
    browser.quit(in_app=False)
    browser.cleanup()


def test_it_plays_seeks_and_compares_when_served_and_from_disk(train, serve, firefox):
    from marionette_driver.keys import Keys

    from .pages import shade

    def wait_at(step):
        script = "return document.getElementById('cursor').textContent"
        wait_until(lambda: firefox.execute_script(script) == f"Step {step} of 24")

    def frames():
        videos = firefox.find_elements("tag name", "video")
        return [shade(base64.b64decode(firefox.screenshot(video))) for video in videos]

    train([{"length": 24}], "one")
    train([{"length": 22}], "two")
    render("one", "two")
    for address in (serve("one", "two"), Path("episodes/index.html").absolute().as_uri()):
        firefox.navigate(address)
        wait_at(24)
        assert [each.text for each in firefox.find_elements("class name", "problem")] == []
        wait_until(lambda: frames() == [24, 22])
        for step in (23, 22, 21, 20, 19):
            firefox.find_element("id", "slider").send_keys(Keys.ARROW_LEFT)
            wait_at(step)
            wait_until(lambda step=step: frames() == [step, min(step, 22)])
        assert firefox.find_elements("css selector", "#chart .point")
    with firefox.using_context("chrome"):
        assert firefox.execute_script(_ERRORS) == []
