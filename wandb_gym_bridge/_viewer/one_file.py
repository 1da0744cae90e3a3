"""Makes one HTML file of the folder that `Export` has written."""

import re
from pathlib import Path

from .out_folder import OWN

_SCRIPT = re.compile(rf'<script defer src="{OWN}/([\w.]+)"></script>')
_STYLE = re.compile(rf'<link rel="stylesheet" href="{OWN}/([\w.]+)" />')
_DATA = re.compile(r"[0-9a-f]{16}\.js")


def as_one_file(page: Path) -> str:
    own = page.parent / OWN
    text = page.read_text(encoding="utf-8")
    *others, last = _SCRIPT.findall(text)
    # The last one starts the page, so the rows and the videos come before it.
    data = sorted(each.name for each in own.iterdir() if _DATA.fullmatch(each.name))
    scripts = [(own / name).read_text(encoding="utf-8") for name in (*others, *data, last)]
    inline = "".join(f"<script>{_escaped(each)}</script>" for each in scripts)
    text = _SCRIPT.sub("", text)
    text = _STYLE.sub(lambda link: f"<style>{(own / link[1]).read_text('utf-8')}</style>", text)
    body, _, end = text.rpartition("</body>")
    return f"{body}{inline}</body>{end}"


def _escaped(script: str) -> str:
    return re.sub(r"<(?=/script|!--)", r"\\x3c", script, flags=re.IGNORECASE)
