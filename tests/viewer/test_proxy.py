"""`view` behind a proxy that works as Jupyter's does: it strips its path, and keeps the host."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from wandb_gym_bridge._cli import main

from .test_server import get

pytestmark = pytest.mark.once
PREFIX = "/user/me/proxy/8008"


@pytest.fixture
def behind_proxy():
    proxies = []

    def behind_proxy(address):
        target = urlsplit(address)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                assert self.path.startswith(PREFIX)
                connection = http.client.HTTPConnection(target.hostname, target.port)
                connection.request("GET", self.path[len(PREFIX) :], headers={"Host": "hub.example"})
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for header in answer.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.read())

            def log_message(self, *_):
                pass

        proxies.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=proxies[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{proxies[-1].server_port}{PREFIX}{target.path}"

    yield behind_proxy
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()


@pytest.mark.needs("playwright")
def test_a_proxy_is_refused_with_a_cure_that_works(train, serve, visit, behind_proxy):
    train([{"length": 5}])
    status, said = get(behind_proxy(serve()))
    assert (status, b"view --allow-host" in said) == (403, True)
    address = behind_proxy(serve(other_hosts=["https://Hub.example:443/"]))
    assert get(address, f"{PREFIX}/wrong/")[0] == 403
    viewer = visit(address.rstrip("/"))
    viewer.wait_for_videos(1)
    viewer.hold(2)
    viewer.assert_frames([2])


def test_another_address_to_listen_on_still_needs_the_token(train, serve):
    train([1])
    address = serve(host="127.0.0.2")
    assert urlsplit(address).hostname == "127.0.0.2"
    assert (get(address)[0], get(address, "/")[0]) == (200, 403)


def test_an_address_that_the_machine_does_not_have_is_a_clear_error():
    done = CliRunner().invoke(main, ["view", "--no-browser", "--host", "192.0.2.1"])
    assert "192.0.2.1 is no IPv4 address of this machine" in done.output
