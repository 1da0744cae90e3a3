"""`upload`: sends the videos that earlier runs left on disk."""

import dataclasses
import glob
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from .._core import files, settings
from .._core.clip import Clip
from .._delivery import labels, leftovers
from .._delivery.session import Session
from .._media.probe import Unfit, probe
from .._transport import publishing
from .._wandb import internals
from .._wiring import lifecycle

# The run's own summary remembers what it was sent, so a repeat from any machine adds nothing.
UPLOADED_KEY = "wandb_gym_bridge/uploaded"
_SAVE_EVERY = 100


@click.command()
@click.argument(
    "folder", type=click.Path(exists=True, file_okay=False, resolve_path=True), required=False
)
@click.option("--id", "run_id", metavar="RUN_ID", help="Add to this existing run, not a new one.")
@click.option("--project", metavar="NAME", help="The W&B project.")
@click.option("--entity", metavar="NAME", help="The W&B user or team.")
@click.option("--dry-run", is_flag=True, help="List what is there to send, and contact nothing.")
def upload(
    folder: str | None, run_id: str | None, project: str | None, entity: str | None, dry_run: bool
) -> None:
    """Upload the videos under FOLDER, in natural order, each in a row of its own.

    With --id, it also sends the videos that jobs of that run kept on disk, and needs no FOLDER.
    """
    run_id = run_id or os.environ.get("WANDB_RUN_ID") or None
    if not (folder or run_id):
        raise click.UsageError("Give a FOLDER, or --id, or both.")
    found = [each.path for each in files.walk(folder) if files.is_video(each)] if folder else []
    clips = list(_whole(sorted(found, key=_natural)))
    skipped = len(found) - len(clips)
    template = settings.current().key
    if folder and not (clips or run_id):
        raise click.ClickException(
            f"There is no whole mp4 or other video under {click.format_filename(folder)}."
        )
    if dry_run:
        for clip in clips:
            click.echo(f"{labels.key_for(clip, template)}: {labels.caption_for(clip)}")
        click.echo(f"Would upload {len(clips)}; {skipped} skipped.")
        return
    # No budget applies, nothing is removed, and this command prints its own count.
    plain = {"key": template, "gallery": settings.current().gallery, "own_row": True, "quiet": True}
    settings.update({**dict.fromkeys(settings.KINDS), **plain})
    root = Path(os.environ.get("WANDB_DIR") or os.curdir)
    project = project or _project_of_leftovers(root, run_id)
    with _open_run(run_id, project, entity, root) as run:
        session = lifecycle.session_of(run)
        if session is None:
            raise click.ClickException(
                "This wandb is unsupported. Install one that the README lists."
            )
        with click.progressbar(clips, label="Uploading", file=sys.stderr) as bar:
            known, failed = _send(session, bar)
        run_id = run.id
    click.echo(
        f"Run {run_id}: {session.delivered} uploaded, {known} already there, {skipped} skipped."
    )
    if failed:
        raise click.ClickException(f"{failed} failed. To retry them, repeat with --id {run_id}.")


def _project_of_leftovers(root: Path, run_id: str | None) -> str | None:
    for leftover in leftovers.find(root):
        project, _, its_id = leftover.run.rpartition("/")
        if its_id == run_id and project:
            return project
    return None


def _natural(path: str) -> list[Any]:
    parts = re.split(r"(\d+)", path.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _whole(paths: Iterable[str]) -> Iterator[Clip]:
    for path in paths:
        try:
            yield Clip.named(path, frames=probe(path).frames, source="folder")
        except (OSError, Unfit) as error:
            click.echo(f"Skipping {click.format_filename(path)}: {error}.", err=True)


def _open_run(run_id: str | None, project: str | None, entity: str | None, root: Path) -> Any:
    import wandb

    mode = wandb.setup().settings.mode
    if mode == "disabled" or (run_id and mode in ("offline", "dryrun")):
        raise click.ClickException(
            f"wandb is {mode}, so it cannot reach the run. Set WANDB_MODE=online."
        )
    options, is_harmless = internals.settings_for_adding() if run_id else ({}, True)
    if not is_harmless:
        click.echo(
            f"wandb {wandb.__version__} cannot add to a run without replacing its exit code and "
            "state. To keep them, upgrade wandb first.",
            err=True,
        )
        if sys.stdin.isatty():
            click.confirm("Go on?", default=True, abort=True, err=True)
    try:
        resume: Any = "must" if run_id else None
        return wandb.init(entity, project, id=run_id, resume=resume, settings=options)
    except wandb.Error as error:
        message = f"Could not open the run: {error}"
        for folder in sorted(root.glob(f"wandb/offline-run-*-{glob.escape(str(run_id))}")):
            command = shlex.join(["wandb", "sync", str(folder)])
            message += f"\nThat job was offline. Run `{command}`, and then this command again."
        raise click.ClickException(message) from None


def _send(session: Session, clips: Iterable[Clip]) -> tuple[int, int]:
    """Returns how many the run had already, and how many failed."""
    session.catch_up()  # with what a killed job left
    summary = session.run.summary
    uploaded = dict.fromkeys(summary.get(UPLOADED_KEY, "").split())
    known = 0
    failed = 0
    try:
        for number, clip in enumerate(clips, 1):
            mark = files.sha256(clip.path, os.fsencode(os.path.basename(clip.path)))[:12]
            delivered = session.delivered
            missed = _failures(session)
            if mark not in uploaded:
                # A file that failed before is in an outbox too, under the same id.
                publishing.publish(dataclasses.replace(clip, id=mark), asked=True)
                session.catch_up()
            if _failures(session) > missed:
                failed += 1
                continue
            uploaded[mark] = None
            if session.delivered == delivered:
                known += 1
            if number % _SAVE_EVERY == 0:
                summary[UPLOADED_KEY] = " ".join(uploaded)
    finally:
        if uploaded:
            summary[UPLOADED_KEY] = " ".join(uploaded)
    return known, failed


def _failures(session: Session) -> int:
    return session.missed().total() + len(session.pipeline.uploader.failed)
