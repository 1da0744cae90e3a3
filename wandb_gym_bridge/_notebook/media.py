"""Videos and pages, as files in the cache that a notebook shows in a cell."""

import base64
import html
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from .._cli.rendering import one_file
from .._core import files
from .._record.draw.request import Look
from .._record.run_process.render_process import render_now
from .._viewer import cache, data
from .finding import RunName, chosen_of, episode_named, runs_named

if TYPE_CHECKING:
    _Path = Path
else:
    _Path = type(Path())  # before Python 3.12, `Path` itself can have no subclass

_PAGE_HEIGHT = 820


class ShownFile(_Path):
    """Its content is in the notebook, so it needs no server, and is saved with that."""

    def _repr_html_(self) -> str | None:
        if self.suffix == ".mp4":
            content = base64.b64encode(self.read_bytes()).decode()
            source = f"data:video/mp4;base64,{content}"
            return f'<video controls muted style="max-width: 100%" src="{source}"></video>'
        if self.suffix == ".html":
            content = html.escape(self.read_text(encoding="utf-8"))
            style = f"width: 100%; height: {_PAGE_HEIGHT}px; border: 0"
            allowed = "allow-scripts allow-downloads"
            return f'<iframe sandbox="{allowed}" style="{style}" srcdoc="{content}"></iframe>'
        return None  # as for its `parent`


def video(name: RunName, episode_id: str, camera: str | None) -> Path:
    run, episode = episode_named(name, episode_id)
    if not episode.has_picture:
        raise LookupError(f"Episode {episode_id} has no picture. {episode.no_picture}")
    look = Look(camera, is_unhurried=True)
    request = run.render_request(episode, look, is_trusted=False)
    about = f"{data.key_of(run, episode)} {episode.step} {look}"
    path = _path_for(about.encode() + request.episode.data, ".mp4")
    if not path.is_file():
        list(render_now([request], look))
        if not request.video:
            raise RuntimeError(request.rendered.warning if request.rendered else "")
        _write(path, request.video)
    return path


def page(names: Iterable[RunName], ids: tuple[str, ...]) -> Path:
    chosen = {run: chosen_of(run, ids) for run in runs_named(names)}
    if missing := set(ids) - {each.id for episodes in chosen.values() for each in episodes}:
        raise LookupError(f"Those runs have no episode {min(missing)!r}.")
    content = one_file(chosen, None, is_trusted=False)[0].encode()
    path = _path_for(content, ".html")
    _write(path, content)
    return path


def _path_for(content: bytes, suffix: str) -> Path:
    return ShownFile(cache.folder() / "shown" / f"{cache.name_for(content)}{suffix}")


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    cache.trim(path.parent, cache.MAX_BYTES - len(content))
    files.write_whole(path, content)
