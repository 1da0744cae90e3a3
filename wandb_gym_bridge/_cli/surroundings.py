"""The doctor's checks of the user's own variables and folder, which its trial runs do not see."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._core import files, settings
from .._delivery.last_line import how_to_send
from .._delivery.outbox_reader import leftovers


def checks() -> Iterator[dict[str, Any]]:
    misspelt = " ".join(settings.unknown_variables())
    yield _result("variables", misspelt or "none is misspelt", misspelt and "Rename or unset it.")
    root = Path(os.environ.get("WANDB_DIR") or os.curdir).absolute()
    try:
        _write_under(root)
    except OSError as error:
        cure = "Make room there, or point WANDB_DIR at a folder that you can write."
        yield _result("outbox", f"cannot be written in {root}: {error.strerror}", cure)
        return
    yield _result("outbox", f"can be written in {root}")
    left = list(leftovers(root))
    for run, clips in left:
        cure = f"Resume that run. {how_to_send(run)}"
        yield _result("killed jobs", f"{run} left {clips} clips", cure)
    if not left:
        yield _result("killed jobs", "none left clips there")


def _write_under(root: Path) -> None:
    nearest = next(folder for folder in (root, *root.parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix=files.PREFIX, dir=nearest) as folder:
        Path(folder, "trial").write_text("trial")


def _result(name: str, detail: str, cure: str = "") -> dict[str, Any]:
    return {"name": name, "ok": not cure, "detail": detail, **({"cure": cure} if cure else {})}
