"""The folder that `render` writes to. A record there tells its own files from anyone else's."""

import hashlib
import itertools
import json
import re
import subprocess
from pathlib import Path

from .._core import files
from .._media import ffmpeg
from .._record.episode import Episode
from .._record.job import Look

_GIF = "split[a][b];[a]palettegen[p];[b][p]paletteuse"


class OutFolder:
    def __init__(self, folder: Path) -> None:
        self.folder, self._record = folder, folder / f"{files.PREFIX}-rendered.json"
        try:
            self.runs, written = json.loads(self._record.read_bytes())
            # By what a file shows, its name and hash. One that was changed is no longer ours.
            self._written: dict[str, list[str]] = {
                key: [name, digest]
                for key, (name, digest) in written.items()
                if (folder / name).is_file() and files.sha256(folder / name) == digest
            }
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            self.runs, self._written = [], {}

    def has(self, episode: Episode, look: Look) -> bool:
        return _key(episode, look) in self._written

    def add(self, episode: Episode, look: Look, video: bytes) -> None:
        env = re.sub(r"[^\w.-]+", "_", episode.name).strip("._")[:80]
        phase = "_eval" if episode.is_evaluation else ""
        name = f"{env}{phase}_step_{episode.step}_return_{episode.score:.6g}.mp4"
        self.write(_key(episode, look), name, video)

    def video(self, episode: Episode, look: Look, as_gif: bool) -> Path:
        path = self.folder / self._written[key := _key(episode, look)][0]
        if not as_gif:
            return path
        command = [ffmpeg.path(), "-i", f"file:{path}", "-filter_complex", _GIF, "-f", "gif", "-"]
        gif = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return self.write(f"gif {key}", f"{path.stem}.gif", gif.stdout)

    def videos(self) -> dict[str, str]:
        """By the id of its episode, the name of the video that was made last."""
        return {key.split()[0]: name for key, (name, _) in self._written.items()}

    def write(self, key: str, name: str, content: bytes) -> Path:
        """Under that name, or with a number if another file has it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        path = self.folder / self._written.get(key, [name])[0]
        numbers, stem = itertools.count(2), path.stem
        while key not in self._written and (path.exists() or path.is_symlink()):
            path = path.with_stem(f"{stem}_{next(numbers)}")
        path.write_bytes(content)
        self._written[key] = [path.name, hashlib.sha256(content).hexdigest()]
        files.write_whole(self._record, json.dumps([self.runs, self._written]).encode())
        return path


def _key(episode: Episode, look: Look) -> str:
    return f"{episode.id} {episode.step} {json.dumps(look)}"
