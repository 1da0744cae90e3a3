"""A real browser."""

import os
import shutil
import subprocess
from pathlib import Path


def console_line(page, word):
    """The first line with that word which the page logs in Chromium."""
    options = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    options += " disable-component-update disable-sync enable-logging=stderr user-data-dir=profile"
    options += " window-size=1400,1200"
    options += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [shutil.which("chromium"), *(f"--{option}" for option in options.split())]
    address = Path(page).absolute().as_uri()
    with subprocess.Popen([*command, address], stderr=subprocess.PIPE, text=True) as browser:
        line = next(line for line in browser.stderr if f'"{word}' in line or '"Uncaught' in line)
        browser.terminate()
    return line
