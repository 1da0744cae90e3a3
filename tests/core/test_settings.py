import contextlib
import typing
from pathlib import Path

import numpy as np
import pytest

import wandb_gym_bridge
from wandb_gym_bridge import configure
from wandb_gym_bridge._core.settings import Settings, current

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("text", "value"),
    [(text, True) for text in ("1", "TRUE", " Yes ", "on")]
    + [(text, False) for text in ("0", "False", "NO", "off", "")],
)
def test_boolean_spellings(monkeypatch, text, value):
    monkeypatch.setenv("WANDB_GYM_BRIDGE_OWN_ROW", text)
    assert current().own_row is value


def test_configure_beats_a_variable(monkeypatch):
    monkeypatch.setenv("WANDB_GYM_BRIDGE_MIN_INTERVAL", "2.5")
    assert current().min_interval == 2.5
    configure(min_interval=np.int64(7))
    assert current().min_interval == 7
    configure(min_interval=None)
    assert current().min_interval is None


@pytest.mark.parametrize(
    ("name", "value", "allowed"),
    [
        ("quiet", "yes", "True or False"),
        ("key", "{nope}", "{prefix}"),
        ("key", "{name.__class__}", "{prefix}"),
        ("key", "{name:>999999}", "{prefix}"),
        ("key", "{", "{prefix}"),
        ("key", "", "{prefix}"),
        ("max_height", 1, "2 or more"),
        ("best_worst_of", 2.5, "whole number"),
        ("min_interval", float("nan"), "0 or more"),
        ("min_interval", 10**400, "0 or more"),
        ("max_megabytes", True, "a number"),
    ],
)
def test_a_bad_value_names_what_is_allowed_and_changes_nothing(name, value, allowed):
    with pytest.raises(ValueError, match=f"{name} must be .*{allowed}"):
        configure(stream=True, **{name: value})
    assert current() == Settings()


def test_an_unknown_name_lists_the_settings():
    with pytest.raises(TypeError, match=r"'qiuet'.*quiet"):
        configure(qiuet=True)


def test_a_bad_variable_warns_once_and_the_import_succeeds(scripts):
    scripts.run(
        """
        import wandb_gym_bridge
        from wandb_gym_bridge._core import settings
        assert settings.current() == settings.Settings()
        """,
        header="",
        env={"WANDB_GYM_BRIDGE_QUIET": "perhaps", "WANDB_GYM_BRIDGE_MAX_HEIGHT": "tall"},
        warnings=["QUIET must be True or False.*'perhaps'", "MAX_HEIGHT must be a whole number"],
    )


def test_a_misspelt_variable_names_the_nearest(scripts):
    scripts.run(
        "import wandb_gym_bridge",
        header="",
        env={"WANDB_GYM_BRIDGE_STREM": "1"},
        warnings=[r"STREM is no setting.*Did you mean WANDB_GYM_BRIDGE_STREAM\?"],
    )


@pytest.mark.parametrize("name", wandb_gym_bridge.__all__)
def test_type_hints_can_be_read(name):
    hints = typing.get_type_hints(getattr(wandb_gym_bridge, name))
    returns = {"follow": hints.get("env"), "evaluation": contextlib.AbstractContextManager[None]}
    returns |= {"episodes": typing.Any, "steps": typing.Any, "video": Path, "page": Path}
    assert hints["return"] == returns.get(name, type(None))
