"""The examples run, and the docs agree with the code. Ray and long jobs have their own tests."""

import dataclasses
import re
from pathlib import Path

import pytest

from wandb_gym_bridge._core import settings

from .support.docs import PAGES, examples
from .support.scripts import ROOT

pytestmark = pytest.mark.once
pygame = pytest.mark.needs("pygame-ce")
sb3 = pytest.mark.needs("stable-baselines3")


@pytest.mark.parametrize(
    ("page", "videos"),
    [
        pytest.param("README.md", 1, marks=pygame),
        pytest.param("docs/sb3.md", 1, marks=[pygame, sb3]),
        ("docs/reference.md", 0),
        ("docs/videos.md", 1),
    ],
)
def test_a_pages_examples(scripts, page, videos):
    done = scripts.run("\n".join(examples(page)), header="")
    assert len(scripts.stored.videos) == videos
    assert "Traceback" not in done.stderr


def test_no_page_has_examples_that_nothing_runs():
    with_examples = {page.name for page in PAGES if examples(page)}
    run_here = {"README.md", "sb3.md", "reference.md", "videos.md"}
    assert with_examples == {*run_here, "ray.md", "long-jobs.md"}


@pygame
def test_the_cartpole_example_needs_no_account(scripts):
    done = scripts.python(
        ROOT / "examples/cartpole.py", env={"WANDB_MODE": None, "WANDB_API_KEY": None}
    )
    files = re.findall(r"^  (.*offline-run.*\.mp4)$", done.stdout, re.MULTILINE)
    assert len([file for file in files if Path(file).exists()]) == 3


@pygame
@sb3
def test_the_ppo_example(scripts):
    scripts.python(ROOT / "examples/sb3_ppo.py", 512)
    keys = sorted(upload.key for upload in scripts.stored.videos)
    assert keys == ["eval/videos", "eval/videos_2", "videos"]
    assert {upload.row["global_step"] for upload in scripts.stored.videos} == {512}  # SB3's one row
    assert {"model.zip", "vec_normalize.json"} <= scripts.stored.files.keys()


def test_the_table_of_settings_follows_from_their_declarations():
    defaults = {None: "none", False: "off"}
    table = "\n".join(
        f"| `{each.name}` | {defaults.get(each.default, each.default)} | {each.metadata['help']} |"
        for each in dataclasses.fields(settings.Settings)
    )
    text = (ROOT / "docs/reference.md").read_text()
    assert f"| Meaning |\n|---|---|---|\n{table}\n\n" in text, f"It should be:\n{table}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings
            ]
