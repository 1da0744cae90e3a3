"""Only what this user's jobs wrote runs its code unasked."""

import dataclasses
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from wandb_gym_bridge._record import trust
from wandb_gym_bridge._record.episodes.episode import Episode

PIECES = {"a": b"a model", "b": b"a module"}


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "config"


def signed_episode():
    episode = Episode("Grid", capture="snapshots", data=b"code", piece_names=["a", "b"])
    episode.sources = ["b"]
    episode.signature = trust.signature(episode, PIECES)
    return episode


@pytest.mark.parametrize(
    "change",
    [
        {"data": b"other"},
        {"folders": ["/elsewhere"]},
        {"sources": ["a"]},
        {"versions": {"antigravity": "1"}},
        {"capture": "actions"},
        {"format": 77},
        {"piece_names": ["a"]},
        {"signature": ""},
        {"signature": "é\ud800"},
    ],
    ids=lambda change: next(iter(change)),
)
def test_all_that_decides_what_runs_is_signed(change):
    episode = signed_episode()
    assert trust.is_signed(episode, PIECES)
    assert not trust.is_signed(dataclasses.replace(episode, **change), PIECES)


def test_a_piece_is_signed_by_its_content():
    episode = signed_episode()
    assert not trust.is_signed(episode, {**PIECES, "b": b"another module"})
    assert not trust.is_signed(episode, {"a": PIECES["a"]})


def test_labels_may_change_later():
    assert trust.is_signed(dataclasses.replace(signed_episode(), steps=9, time=1.0), PIECES)


def test_a_piece_is_hashed_once(mocker):
    digest = mocker.spy(trust, "_digest")
    signed_episode()
    signed_episode()
    assert [call.args[0] for call in digest.call_args_list].count(b"a model") == 1


def test_another_users_key_does_not_count(monkeypatch, tmp_path):
    episode = signed_episode()
    trust.key_file().write_bytes(bytes(32))
    assert not trust.is_signed(episode, PIECES)


def test_a_home_that_cannot_be_written_has_no_key(home):
    home.write_text("a file, so no folder can be made here")
    episode = signed_episode()
    assert (trust.has_key(), episode.signature) == (False, "")
    assert not trust.is_signed(episode, PIECES)


@pytest.mark.once
def test_processes_that_start_at_once_share_one_private_key(home):
    program = """
import os
from wandb_gym_bridge._record import trust
wait, go = os.pipe()
for _ in range(8):
    if not os.fork():
        os.close(go)
        os.read(wait, 1)
        os.write(1, trust._key().hex().encode() + b"\\n")
        os._exit(0)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == [trust.key_file().read_bytes().hex()] * 8
    assert stat.S_IMODE(trust.key_file().stat().st_mode) == 0o600
    assert [path for path in Path(home).rglob("*") if path.is_file()] == [trust.key_file()]
