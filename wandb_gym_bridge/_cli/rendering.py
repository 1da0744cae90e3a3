"""Renders the episodes that `render` chose into its folder, and puts them on the page."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click

from .._media import ffmpeg
from .._record.draw.request import Look, RenderRequest
from .._record.episodes.episode import Episode
from .._record.run_process.render_process import free_cores, render_now
from .._viewer import data
from .._viewer.export import Export
from .._viewer.kept_runs import KeptRun
from .._viewer.one_file import as_one_file
from .._viewer.out_folder import OutFolder

_SIDE_BY_SIDE = 4  # the most episodes that the page plays at once
_NAME_BYTES = 120  # of an env's, in a file's


@dataclass(eq=False)
class _Order:
    """The file that was asked for, and a video for the page. One request gives both, if it can."""

    run: KeptRun
    episode: Episode
    for_file: RenderRequest | None = None  # None if the folder has it
    for_page: RenderRequest | None = None

    @property
    def key(self) -> str:
        return data.key_of(self.run, self.episode)

    @property
    def requests(self) -> list[RenderRequest]:
        return [request for request in (self.for_file, self.for_page) if request]


class Rendering:
    """Raises `OSError` if the folder cannot be written. `is_page_only` leaves out the files."""

    def __init__(
        self, out: Path, look: Look, as_gif: bool, is_trusted: bool, is_page_only: bool = False
    ) -> None:
        self._is_page_only = is_page_only
        self.files: list[Path] = []
        self.has_failed = False
        self.was_refused = False  # code that is not trusted
        self._out = OutFolder(out)
        self._look = look
        self._as_gif = as_gif
        self._is_trusted = is_trusted
        self._said: set[str] = set()

    def render(self, chosen: dict[KeptRun, list[Episode]]) -> Path:
        """Returns the page."""
        orders = [_Order(run, each) for run, episodes in chosen.items() for each in episodes]
        playing = [each.key for each in _opening(orders)]
        export = Export(self._out, list(chosen), playing, self._is_page_only)
        for order in orders:
            self._prepare(order, export)
        by_request = {request: order for order in orders for request in order.requests}
        done = render_now(list(by_request), self._look, free_cores())
        with click.progressbar(done, len(by_request), "Rendering", file=sys.stderr) as bar:
            for request in bar:
                self._report(request)
                if all(each.rendered for each in by_request[request].requests):
                    self._store(by_request[request], export)
        page = export.finish()
        for order in orders:
            path = self._out.find(self._file_key(order))
            if path:
                self.files.append(self._gif(order, path) if self._as_gif else path)
        return page

    def _prepare(self, order: _Order, export: Export) -> None:
        run = order.run
        episode = order.episode
        if not episode.has_picture:
            self._say(f"An episode of {episode.name} has no picture. {episode.no_picture}")
            export.add(run, episode, None)
            return
        try:
            if not (self._is_page_only or self._out.find(self._file_key(order))):
                order.for_file = run.render_request(episode, self._look, self._is_trusted)
            if export.has_video(order.key, self._look.cameras):
                return
            if order.for_file and not self._look.stills and episode.capture in ("poses", "actions"):
                order.for_file.look = self._look._replace(has_player_video=True)
            else:
                look = data.player_look(self._look.cameras)
                order.for_page = run.render_request(episode, look, self._is_trusted)
        except (OSError, ValueError) as error:
            self._say(f"An episode of {episode.name} cannot be read: {error}.")
            self.has_failed = True

    def _report(self, request: RenderRequest) -> None:
        assert request.rendered
        self._say(request.rendered.warning)
        if request.rendered.topic == "untrusted":
            self.was_refused = True
        elif not request.video:
            self.has_failed = True

    def _store(self, order: _Order, export: Export) -> None:
        """The page comes first, so that no file in the folder is ever missing from it."""
        if for_page := order.for_page or _players_part(order.for_file):
            export.add(order.run, order.episode, for_page)
        request = order.for_file
        if request and request.rendered and request.video:
            name = _stem(order.episode) + (".png" if self._look.stills else ".mp4")
            path = self._out.write(self._file_key(order), name, request.video)
            if self._look.stills:
                self._say(f"{path.name} shows {request.rendered.note}.")
        for each in order.requests:
            each.video = each.player_video = b""

    def _file_key(self, order: _Order) -> str:
        return f"{order.key} {order.episode.step} {json.dumps(self._look)}"

    def _gif(self, order: _Order, video: Path) -> Path:
        """In two passes. In one, ffmpeg holds every frame until it has the palette."""
        key = f"gif {self._file_key(order)}"
        source = ["-i", f"file:{video}"]
        with self._out.draft() as palette, self._out.draft() as gif:
            _ffmpeg([*source, "-vf", "palettegen", "-f", "apng"], palette)
            _ffmpeg([*source, "-i", f"file:{palette}", "-lavfi", "paletteuse", "-f", "gif"], gif)
            return self._out.place(key, f"{video.stem}.gif", gif)

    def _say(self, text: str) -> None:
        if text and text not in self._said:
            self._said.add(text)
            click.echo(text, err=True)


def one_file(
    chosen: dict[KeptRun, list[Episode]], cameras: str | None, is_trusted: bool
) -> tuple[str, bool]:
    """The page with its videos inside, and whether none of those has failed."""
    with tempfile.TemporaryDirectory() as scratch:
        rendering = Rendering(Path(scratch), Look(cameras), False, is_trusted, is_page_only=True)
        return as_one_file(rendering.render(chosen)), not rendering.has_failed


def _players_part(request: RenderRequest | None) -> RenderRequest | None:
    if not (request and request.look and request.look.has_player_video and request.rendered):
        return None
    steps = request.rendered.player_steps
    rendered = request.rendered._replace(
        fps=request.rendered.player_fps, frames=len(steps), steps=steps
    )
    return replace(request, rendered=rendered, video=request.player_video)


def _opening(orders: Sequence[_Order]) -> list[_Order]:
    """All of them if they fit side by side, or else each run's last."""
    orders = [each for each in orders if each.episode.has_picture] or orders
    if len(orders) <= _SIDE_BY_SIDE:
        return list(orders)
    by_phase = sorted(orders, key=lambda each: not each.episode.is_evaluation)
    return list({each.run: each for each in by_phase}.values())


def _stem(episode: Episode) -> str:
    env = re.sub(r"[^\w.-]+", "_", episode.name).strip("._-") or "env"
    env = env.encode()[:_NAME_BYTES].decode(errors="ignore")
    phase = "_eval" if episode.is_evaluation else ""
    return f"{env}{phase}_step_{episode.step}_return_{episode.score:.6g}"


def _ffmpeg(arguments: list[str], output: Path) -> None:
    command = [ffmpeg.path(), "-loglevel", "error", *arguments, f"file:{output}"]
    try:
        subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except subprocess.CalledProcessError as error:
        said = " ".join(error.stderr.decode(errors="replace").split())[:300]
        raise click.ClickException(
            f"Could not make a GIF, as ffmpeg exited with {error.returncode}: {said}. "
            "The mp4 is in the folder."
        ) from None
