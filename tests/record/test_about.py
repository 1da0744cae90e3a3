"""What of a run's config is kept with its episodes, which people send to each other."""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from wandb_gym_bridge._record.run_process import about
from wandb_gym_bridge._record.storage.store import ABOUT, About
from wandb_gym_bridge._viewer import data

pytestmark = pytest.mark.once


def kept(config):
    outbox = SimpleNamespace(run="project/id")
    about.write(Path(), SimpleNamespace(outbox=outbox, name_and_config=lambda: ("", config)), b"")
    return json.loads(Path(ABOUT).read_text())["config"]


@pytest.mark.parametrize(
    "config",
    [
        {"api_keys": ["hunter"]},
        {"secrets": {"openai": "hunter"}},
        {"secrets.openai": "hunter"},
        {"db_pwd": "hunter"},
        {"passphrase": "hunter"},
        {"hf_tokens": "hunter"},
        {"OPENAIAPIKEY": "hunter"},
        {"db": {"pass": "hunter"}},
        {"db_password": 123456},
        {"Authorization": "hunter"},
        {"os_environ": {"HOME": "hunter"}},
        {"services": [{"api_key": "hunter"}]},
        {"args": argparse.Namespace(token="hunter")},
        {"command": "train.py --password hunter"},
        {"argv": ["--hf-token", "hunter"]},
        {"header": "Bearer hunter"},
        {"db": "me:hunter@host"},
        {"openai": "sk-" + "a1B2c3D4" * 4},
    ],
    ids=str,
)
def test_what_may_be_a_secret_is_left_out(config):
    assert kept(config) == {}


def test_numbers_flags_and_ordinary_text_are_kept():
    config = {
        "max_tokens": 512,
        "key_dim": 64,
        "key_reward": 0.5,
        "use_auth": True,
        "password": None,
        "environment": "MiniGrid-DoorKey-5x5-v0",
        "env_id": "MontezumaRevengeNoFrameskip-v4",
        "task": "SafetyRacecarButton1-v0",
        "forward_passes": "all",
    }
    assert kept(config) == config


def test_a_page_does_not_show_what_an_earlier_release_kept():
    stored = About("id", "name", "project", {"db_pwd": "hunter", "lr": 0.5})
    run = SimpleNamespace(id="id", name="name", about=stored)
    assert data.described(run).config == {"lr": "0.5"}
