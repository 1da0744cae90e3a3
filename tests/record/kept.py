"""Looks into the episodes that a script's run has kept."""

import gzip

from wandb_gym_bridge._record.draw.request import Look, RenderRequest
from wandb_gym_bridge._record.run_process.render_process import render_now
from wandb_gym_bridge._record.storage import slice_file

from .envs import shown


def kept_in(project):
    """Those that have a picture, oldest first, and their folder."""
    (folder,) = project.absolute().glob("wandb/offline-run-*/episodes")
    found = [e for file in folder.glob("*.zip") for e in slice_file.read(file).slice.episodes()]
    return sorted((e for e in found if e.has_picture), key=lambda e: e.episode), folder


def everything_in(folder, episodes):
    """Each file as it is, and all that is compressed in it."""
    raw = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    compressed = [each.data for each in episodes] + [
        p.read_bytes() for p in folder.glob("pieces/*")
    ]
    return b"".join([*raw, *map(gzip.decompress, compressed)])


def rendered(episodes, folder):
    jobs = [RenderRequest(each, folder) for each in episodes]
    list(render_now(jobs, Look(has_strip=False)))
    return jobs


def videos_of(episodes, folder):
    """The steps that each shows, or why it has no video."""
    return [job.rendered.warning or shown(job.video) for job in rendered(episodes, folder)]
