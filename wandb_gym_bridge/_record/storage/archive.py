"""One zip of a job's `episodes` folder, which can be uploaded, mailed and opened as it is."""

import re
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path

import msgspec

from .store import ABOUT, LEFT_OUT

FOLDER = "wandb-gym-bridge"  # among a run's files
MAX_BYTES = 4_000_000_000  # once it is unpacked
MAX_MEMBERS = 20_000
_MEMBER = re.compile(
    rf"{re.escape(ABOUT)}|{re.escape(LEFT_OUT)}|[\w-]{{1,100}}\.zip|pieces/[0-9a-z-]{{1,64}}",
    re.ASCII,
)


def pack(path: Path, folder: Path, names: Iterable[str], left_out: Collection[str]) -> None:
    """`names` are those of files in the folder, and `left_out` those of pieces that it lacks."""
    path.touch(0o600)
    # Its members are compressed already.
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for name in names:
            archive.write(folder / name, name)
        if left_out:
            archive.writestr(LEFT_OUT, msgspec.json.encode(sorted(left_out)))


def unpack(path: Path, folder: Path) -> None:
    """It is someone else's, so only names of ours are taken. Raises `ValueError` or `OSError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [each for each in archive.infolist() if _MEMBER.fullmatch(each.filename)]
            _check(members)
            folder.mkdir(0o700, parents=True, exist_ok=True)
            archive.extractall(folder, members)  # which reads no more than a member's stated size
    except (OSError, ValueError):
        raise
    except Exception as error:  # zipfile and each of its codecs have their own
        raise ValueError(f"it is damaged, or no zip ({error})") from None


def _check(members: list[zipfile.ZipInfo]) -> None:
    if not any(each.filename.endswith(".zip") for each in members):
        raise ValueError("it holds no episodes at its top. If it holds their folder, unpack it")
    if len(members) > MAX_MEMBERS:
        raise ValueError(f"it is over the limit of {MAX_MEMBERS:,} files")
    if sum(each.file_size for each in members) > MAX_BYTES:
        raise ValueError(f"it unpacks to over the limit of {MAX_BYTES // 10**6:,} MB")
