"""`render`: makes videos of kept episodes, and a page that shows them on the curves."""

import math
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource

from .._core import files
from .._record.draw.request import Look
from .._record.episodes.episode import Episode
from .._viewer import data, export
from .._viewer.kept_runs import KeptRun, NoRun
from .._viewer.lines import PHASES
from .._viewer.out_folder import READABLE, free_path
from .._viewer.reading import read_runs
from .choosing import ROLES, Choice, Chooser, Steps
from .rendering import Rendering, one_file

_OF_FILES = ("height", "speed", "no_strip", "gif", "stills")  # options

trust_option = click.option(
    "--trust",
    "is_trusted",
    is_flag=True,
    help="Run the code that releases before 0.2 kept with an episode of one's own env.",
)


def say(text: str) -> None:
    click.echo(text, err=True)


def _steps(_context: object, _option: object, text: str) -> Steps:
    return Steps.parse(text)


def _speed(_context: object, _option: object, speed: float) -> float:
    if math.isnan(speed):  # which no range excludes
        raise click.BadParameter("give a number from 0.01 to 100.")
    return speed


@click.command()
@click.argument("names", nargs=-1, metavar="[RUN]...")
@click.option("--first", is_flag=True, help="The first episode.")
@click.option("--last", is_flag=True, help="The last episode.")
@click.option("--best", is_flag=True, help="The best episode.")
@click.option("--worst", is_flag=True, help="The worst episode.")
@click.option("--failures", is_flag=True, help="Those that ended in a NaN or an error.")
@click.option("--step", default=":", metavar="N|A:B", callback=_steps, help="Nearest, or a range.")
@click.option("--id", "ids", multiple=True, metavar="ID", help="That episode. Can be repeated.")
@click.option("--env", metavar="NAME", help="By default, the run's first env.")
@click.option("--phase", type=click.Choice(list(PHASES.values())), help="Only that phase.")
@click.option("--list", "is_listing", is_flag=True, help="List the episodes, and render none.")
@click.option("--json", "as_json", is_flag=True, help="List them as one JSON array.")
@click.option("--camera", metavar="NAMES", help="A MuJoCo model's, with commas between them.")
@click.option("--height", type=click.IntRange(16, 2160), help="Of the picture, in pixels.")
@click.option(
    "--speed",
    type=click.FloatRange(0.01, 100),
    default=1.0,
    callback=_speed,
    help="1 is real time.",
)
@click.option("--no-strip", is_flag=True, help="Leave out the strip under the picture.")
@click.option("--gif", is_flag=True, help="Also write each video as a GIF.")
@click.option("--stills", type=click.IntRange(1, 32), metavar="N", help="A PNG of N frames.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help=f"The folder, or the file of --one-file.  [default: {export.DEFAULT_FOLDER}]",
)
@click.option("--one-file", is_flag=True, help="Write only one HTML file, with its videos inside.")
@trust_option
def render(names: tuple[str, ...], **given: Any) -> None:
    """Render episodes that `run --record` kept, and a page that shows them.

    RUN is a name, an id, a pattern, a folder or a zip, or a run or a sweep in W&B, by its URL or
    as entity/project/id. By default it is the latest here. With no choice, it
    takes the first, the last, the best, the worst, the failures and a few between.
    """
    choice = Choice(
        roles=[role for role in ROLES if given[role]],
        steps=given["step"],
        ids=given["ids"],
        env=given["env"],
        phase=given["phase"],
        is_listing=given["is_listing"] or given["as_json"],
    )
    if choice.roles and choice.steps.nearest is not None:
        role = choice.roles[0]
        raise click.UsageError(f"With --{role}, give --step a range, such as 45000:50000.")
    if given["stills"] and given["gif"]:
        raise click.UsageError("--stills writes a PNG in place of the video, so leave out --gif.")
    context = click.get_current_context()
    for option in _OF_FILES:
        if (
            given["one_file"]
            and context.get_parameter_source(option) is ParameterSource.COMMANDLINE
        ):
            raise click.UsageError(
                f"--one-file has no other files, so leave out --{option.replace('_', '-')}."
            )
    try:
        runs = read_runs(names, say)
    except NoRun as error:
        raise click.ClickException(str(error)) from None
    chosen = {run: Chooser(run, choice, say).episodes() for run in runs}
    if given["as_json"]:
        listed = [data.listed(run, each) for run, episodes in chosen.items() for each in episodes]
        click.echo(msgspec.json.encode(listed))
    elif not any(chosen.values()):
        raise SystemExit(1)  # each run has said why
    elif choice.is_listing:
        for run, episodes in chosen.items():
            lines = [f"Run {run.name}", *(_line(each) for each in episodes)]
            click.echo("\n".join(map(_printable, lines)))
    else:
        _render(chosen, given)


def _line(episode: Episode) -> str:
    where = f"{episode.name}  {PHASES[episode.is_evaluation]:<5}  step {episode.step:<9}"
    line = f"  {where}  return {data.return_label(episode):<10}  {data.details(episode)}"
    return line if episode.has_picture else f"{line}, no picture"


def _printable(text: str) -> str:
    """A name could otherwise start a new line, or command the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _render(chosen: dict[KeptRun, list[Episode]], given: dict[str, Any]) -> None:
    for episode in (each for episodes in chosen.values() for each in episodes):
        if given["camera"] and episode.has_picture and episode.capture != "poses":
            raise click.ClickException(f"{episode.name} draws itself, and has no cameras.")
    if given["one_file"]:
        _write_one_file(chosen, given)
        return
    out = given["out"] or Path(export.DEFAULT_FOLDER)
    if out.is_file():
        raise click.UsageError(f"{out} is a file. Give --out a folder.")
    look = Look(
        cameras=given["camera"],
        height=given["height"],
        speed=given["speed"],
        has_strip=not given["no_strip"],
        is_unhurried=True,
        stills=given["stills"] or 0,
    )
    rendering = Rendering(out, look, given["gif"], given["is_trusted"])
    try:
        page = rendering.render(chosen)
    except OSError as error:
        raise click.ClickException(f"Could not write to {out}: {error}.") from None
    for path in [*rendering.files, page]:
        click.echo(path)
    if rendering.has_failed or (rendering.was_refused and not rendering.files):
        raise SystemExit(1)


def _write_one_file(chosen: dict[KeptRun, list[Episode]], given: dict[str, Any]) -> None:
    """Under a name that no file has yet."""
    out: Path = given["out"] or Path()
    wanted = out if out.suffix == ".html" else out / f"{export.DEFAULT_FOLDER}.html"
    try:
        wanted.parent.mkdir(parents=True, exist_ok=True)
        page, is_whole = one_file(chosen, given["camera"], given["is_trusted"])
        path = free_path(wanted)
        files.write_whole(path, page.encode(), mode=READABLE)
    except OSError as error:
        raise click.ClickException(f"Could not write {wanted}: {error}.") from None
    say(f"The file has {path.stat().st_size / 1e6:.1f} MB.")
    click.echo(path)
    if not is_whole:
        raise SystemExit(1)
