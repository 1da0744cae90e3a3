"""`view`: serves the page of kept runs, and renders each episode when it is chosen."""

import contextlib
import errno
import getpass
import os
import signal
import socket
import threading
import webbrowser

import click

from .._viewer.kept_runs import NoRun
from .._viewer.live_runs import LiveRuns
from .render import say, trust_option


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, a free one.")
@click.option("--host", default="127.0.0.1", help="The address to listen on. In Docker, 0.0.0.0.")
@click.option(
    "--allow-host",
    "other_hosts",
    multiple=True,
    metavar="NAME",
    help="Also answer under a proxy's host name. Can be repeated.",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@trust_option
def view(
    names: tuple[str, ...],
    port: int,
    host: str,
    other_hosts: tuple[str, ...],
    no_browser: bool,
    is_trusted: bool,
) -> None:
    """Open the curves of runs that `run --record` kept, and go through any episode step by step.

    RUN is as for `render`; by default, the latest. It may still be training. The page offers every
    other run on this disk too.
    """
    from .._viewer.server import HOST, POLL_SECONDS, Server  # only this command needs Bottle

    try:
        runs = LiveRuns(names, say)
        server = Server(runs, port, is_trusted, host, other_hosts)
    except NoRun as error:
        raise click.ClickException(str(error)) from None
    except OSError as error:
        if isinstance(error, socket.gaierror) or error.errno == errno.EADDRNOTAVAIL:
            raise click.ClickException(f"{host} is no IPv4 address of this machine.") from None
        cause = "is taken" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise click.ClickException(
            f"Port {port} {cause}. Give another, or leave out --port to get a free one."
        ) from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with server, contextlib.suppress(KeyboardInterrupt):
        # Long runs are read while the browser starts.
        threading.Thread(target=runs.read_ahead, daemon=True).start()
        if "SSH_CONNECTION" in os.environ and host == HOST:
            port = server.server_port
            tunnel = f"ssh -N -L {port}:{HOST}:{port} {getpass.getuser()}@{socket.gethostname()}"
            say(f"On your own machine, first run: {tunnel}")
        elif not no_browser:
            # Opening some browsers returns only once they have the page.
            address = server.single_use_address()
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        if other_hosts:
            path = server.address.split("/", 3)[3]
            say(f"Behind a proxy, add {path} to its address for port {server.server_port}.")
        say("Open this address. Ctrl-C ends the viewer.")
        click.echo(server.address)
        server.serve_forever(POLL_SECONDS)
