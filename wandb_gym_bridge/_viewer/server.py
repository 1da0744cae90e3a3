"""Serves the page to whoever has its address. By default it listens only on loopback."""

import hmac
import secrets
import socketserver
import sys
from collections.abc import Callable, Sequence
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import bottle
import msgspec

from . import page_files
from .live_runs import LiveRuns
from .on_demand import OnDemand

HOST = "127.0.0.1"
_EVERY_INTERFACE = "0.0.0.0"
POLL_SECONDS = 0.05
# Any other is a web site that has pointed its own name here. The port may differ, under `ssh -L`.
_OWN_HOSTS = (HOST, "localhost")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src blob: data:; media-src blob:"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# Python would ask the Windows registry, which may call a script plain text.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_arguments: Any) -> None:
        """Each line would hold the token."""


class Server(socketserver.ThreadingMixIn, WSGIServer):
    """Raises `OSError` if the port cannot be had. Port 0 is any that is free.

    `other_hosts` are the names under which a proxy may ask for it.
    """

    daemon_threads = True
    request_queue_size = 64  # the page asks for all of its scripts at once
    allow_reuse_address = sys.platform != "win32"  # where it would share a port that is taken

    def __init__(
        self,
        runs: LiveRuns,
        port: int,
        is_trusted: bool,
        host: str = HOST,
        other_hosts: Sequence[str] = (),
    ) -> None:
        self._host = HOST if host == _EVERY_INTERFACE else host
        names = (*_OWN_HOSTS, self._host, *other_hosts)
        self._hosts = list(dict.fromkeys(map(_name_in, names)))
        self._runs = runs
        self._renders = OnDemand(runs, is_trusted)
        self._token = secrets.token_urlsafe(24)
        self._single_use_tokens: set[str] = set()
        self._files = {"": page_files.INDEX, **page_files.assets()}
        super().__init__((host, port), _QuietHandler)
        self.set_app(self._app())

    @property
    def address(self) -> str:
        """The token is in the path, so that each of the page's own requests has it."""
        return f"http://{self._host}:{self.server_port}/{self._token}/"

    def single_use_address(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        token = secrets.token_urlsafe(24)
        self._single_use_tokens.add(token)
        return f"http://{self._host}:{self.server_port}/{token}/"

    def server_bind(self) -> None:
        """As its parent's, but that asks a resolver for this host's name, which can take long."""
        socketserver.TCPServer.server_bind(self)
        self.server_name = self._host
        self.server_port = self.socket.getsockname()[1]
        self.setup_environ()

    def service_actions(self) -> None:
        self._renders.poll()

    def server_close(self) -> None:
        self._renders.close()
        super().server_close()

    def _app(self) -> Any:
        app = bottle.Bottle()
        app.default_error_handler = _as_text
        app.add_hook("before_request", self._admit)
        app.get("/<_token>")(lambda _token: _redirect(f"./{self._token}/"))
        app.get("/<_token>/catalogue")(_json(self._catalogue))
        app.get("/<_token>/lines")(_json(lambda query: self._runs.lines(query.run, query.job)))
        app.get("/<_token>/episode")(_json(lambda query: self._runs.opened(query.episode)))
        app.get("/<_token>/preview")(_json(self._preview))
        app.get("/<_token>/render")(_json(self._render))
        app.get("/<_token>/videos/<name:re:[0-9a-f]+[.]mp4>")(self._video)
        app.get("/<_token>/<name:re:[^/]*>")(self._file)
        return app

    def _admit(self) -> None:
        if _name_in(bottle.request.get_header("Host", "")) not in self._hosts:
            cure = "For a proxy's name, give that to `wandb-gym-bridge view --allow-host`."
            bottle.abort(403, f"This page is served only as {' or '.join(self._hosts)}. {cure}")
        token = bottle.request.path.split("/")[1]
        if token in self._single_use_tokens:
            self._single_use_tokens.remove(token)
            _redirect(f"../{self._token}/")
        if not hmac.compare_digest(token.encode(), self._token.encode()):
            bottle.abort(403, "Open the whole address that `wandb-gym-bridge view` printed.")

    def _catalogue(self, query: Any) -> object:
        chosen = None if query.is_new else query.decode().getall("run")
        return self._runs.catalogue(query.version, chosen)

    def _preview(self, query: Any) -> object:
        return self._renders.preview(query.episode, query.camera, int(query.step))

    def _render(self, query: Any) -> object:
        return self._renders.status(query.episode, query.camera, query.hurry == "true")

    def _video(self, _token: str, name: str) -> Any:
        return bottle.static_file(name, self._renders.folder, "video/mp4", headers=_HEADERS)

    def _file(self, _token: str, name: str) -> Any:
        if name not in self._files:
            bottle.abort(404, "There is no such file.")
        path = self._files[name]
        return bottle.static_file(path.name, path.parent, _TYPES[path.suffix], headers=_HEADERS)


def _name_in(host: str) -> str:
    """People also give a whole URL."""
    return host.rpartition("://")[2].partition("/")[0].partition(":")[0].lower()


def _redirect(place: str) -> None:
    """To a relative one, as a proxy may serve the page under a path of its own."""
    raise bottle.HTTPResponse(status=303, headers={"Location": place})


def _json(answer: Callable[[Any], object]) -> Callable[..., Any]:
    """A file that cannot be read is an answer too, which the page shows."""

    def route(_token: str) -> Any:
        try:
            content = answer(bottle.request.query)
        except (OSError, ValueError) as error:
            content = {"problem": f"It cannot be read: {error}."}
        headers = {**_HEADERS, "Content-Type": "application/json", "Cache-Control": "no-store"}
        return bottle.HTTPResponse(msgspec.json.encode(content), headers=headers)

    return route


def _as_text(error: Any) -> str:
    bottle.response.content_type = "text/plain; charset=utf-8"
    return str(error.body)
