"""`upload`: sends the videos that earlier runs left on disk."""

from __future__ import annotations

import hashlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import click

from .. import _settings
from .._clip import Clip
from .._delivery import labels
from .._media import mp4 as _mp4
from .._runtime import bridge

# The run's own summary remembers what it was sent, so a repeat from any machine adds nothing.
LEDGER_KEY = "wandb_gym_bridge/uploaded"
_LEDGER_EVERY = 100
_OTHER_VIDEOS = (".avi", ".gif", ".mkv", ".mov", ".webm")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, resolve_path=True))
@click.option("--id", "run_id", help="Add to this existing run, instead of a new one.")
@click.option("--project", help="The W&B project.")
@click.option("--entity", help="The W&B user or team.")
@click.option("--dry-run", is_flag=True, help="List what is there to send, and contact nothing.")
def upload(
    folder: str, run_id: str | None, project: str | None, entity: str | None, dry_run: bool
) -> None:
    """Upload the mp4s under FOLDER, in natural order, each in a row of its own."""
    paths = sorted(_mp4.find_files(folder, (".mp4", *_OTHER_VIDEOS)), key=_natural)
    whole = [clip.path for clip in _read(paths)]
    if not whole:
        raise click.ClickException(f"There is no whole mp4 under {click.format_filename(folder)}.")
    template = _settings.current().key
    if dry_run:
        for clip in _read(whole):
            click.echo(f"{labels.key_for(clip, template)}: {labels.caption_for(clip)}")
        click.echo(f"Would upload {len(whole)}; {len(paths) - len(whole)} skipped.")
        return
    with _open_run(run_id, project, entity) as run:
        with click.progressbar(whole, label="Uploading", file=sys.stderr) as bar:
            sent, known = _send(run, _read(bar), template)
        run_id = run.id
    click.echo(
        f"Run {run_id}: {sent} uploaded, {known} already there, {len(paths) - len(whole)} skipped."
    )
    if failed := len(whole) - sent - known:
        raise click.ClickException(f"{failed} failed. To retry them, repeat with --id {run_id}.")


def _natural(path: str) -> list[Any]:
    parts = re.split(r"(\d+)", path.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read(paths: Iterable[str]) -> Iterator[Clip]:
    for path in paths:
        try:
            if not path.lower().endswith(".mp4"):
                raise _mp4.NotWhole("its name does not end in .mp4")
            yield Clip.read(path)
        except (OSError, _mp4.NotWhole) as error:
            click.echo(f"Skipping {click.format_filename(path)}: {error}.", err=True)


def _open_run(run_id: str | None, project: str | None, entity: str | None) -> Any:
    import wandb

    _settings.update({"quiet": True})  # this command prints its own count
    mode = wandb.setup().settings.mode
    run_id = run_id or os.environ.get("WANDB_RUN_ID") or None
    if mode == "disabled" or (run_id and mode in ("offline", "dryrun")):
        raise click.ClickException(
            f"wandb is {mode}, so it cannot reach the run. Unset WANDB_MODE."
        )
    try:
        return wandb.init(entity, project, id=run_id, resume="must" if run_id else None)
    except wandb.Error as error:
        raise click.ClickException(f"Could not open the run: {error}") from None


def _send(run: Any, clips: Iterable[Clip], template: str | None) -> tuple[int, int]:
    """Returns how many were sent, and how many the run had already."""
    session = bridge.router.session_of(run)
    if session is None:
        raise click.ClickException("This wandb is unsupported. Run `wandb-gym-bridge doctor`.")
    ledger = dict.fromkeys(run.summary.get(LEDGER_KEY, "").split())
    sent = known = 0
    try:
        for clip in clips:
            name = os.fsencode(os.path.basename(clip.path))
            mark = hashlib.sha256(name + clip.data).hexdigest()[:12]
            if mark in ledger:
                known += 1
            elif session.upload(labels.key_for(clip, template), clip, own_row=True):
                ledger[mark] = None
                sent += 1
                if sent % _LEDGER_EVERY == 0:
                    run.summary[LEDGER_KEY] = " ".join(ledger)
    finally:
        run.summary[LEDGER_KEY] = " ".join(ledger)
    return sent, known
