"""Has a job's kept episodes go up with its run, as one zip that later ones replace."""

import time
from pathlib import Path

from ..._core import files, settings
from ..._core.guard import guarded
from ..._transport import status
from ..._transport.routing import Target
from ..storage import archive, naming
from ..storage.store import ABOUT
from .kept import KeptEpisodes

FIRST_SECONDS = 120.0
GROWTH = 1.25  # of the job's age, from one to the next. So a week sends about 40
MODEL_BYTES = 2_000_000  # compressed. Meshes are large, and may be private


class EpisodesUpload:
    """For the thread that tidies the kept episodes, as that alone removes their files."""

    def __init__(self, target: Target, kept: KeptEpisodes) -> None:
        self._target = target
        self._kept = kept
        self._began = time.monotonic()
        self._due_age = FIRST_SECONDS
        self._sent: list[str] = []  # the files in the last one

    def poll(self) -> None:
        age = time.monotonic() - self._began
        # Under a limit the videos come first, and what they leave is known only at the end.
        if age >= self._due_age and settings.value("max_megabytes") is None:
            self._due_age = GROWTH * age
            self.send()

    def send(self) -> None:
        send_file = self._target.send_file
        if send_file is None or settings.is_on("no_upload_episodes"):
            return
        with guarded("upload the episodes in", self._target.episodes):
            pieces, left_out = self._pieces()
            slices = self._kept.file_names()
            names = [ABOUT, *slices, *(f"pieces/{name}" for name in sorted(pieces))]
            if not slices or names == self._sent:
                return
            job_folder = self._kept.folder.parent
            draft = files.draft_in(job_folder)
            try:
                archive.pack(draft, self._kept.folder, names, left_out)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise
            self._sent = names
            job = job_folder.name.removeprefix("offline-")
            send_file(draft, f"{archive.FOLDER}/{job}.{naming.prefix_of(self._target)}.zip")

    def _pieces(self) -> tuple[set[str], set[str]]:
        """Those that go, and those that stay."""
        sent: set[str] = set()
        too_large: set[str] = set()
        for model in self._kept.models():
            size = sum(Path(self._kept.folder, "pieces", name).stat().st_size for name in model)
            if size <= MODEL_BYTES or settings.is_on("upload_models"):
                sent.update(model)
            else:
                too_large.update(model)
                status.note(
                    status.Fact.MODEL_LEFT_OUT,
                    f"Its episodes go to W&B without a MuJoCo model of {size / 1e6:.1f} MB, and so "
                    "with no pictures. --upload-models sends that too.",
                )
        return sent, too_large - sent
