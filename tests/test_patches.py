"""docs/upstream.md names each patch that the plain import makes, and no other."""

import itertools
import json
import re

from .support.scripts import ROOT

# A patch that waits for its module is listed too, so that it takes no library to see most.
LIST_PATCHES = """
    import contextlib, importlib, json, types
    import wandb_gym_bridge
    from wandb_gym_bridge._core import patching

    awaited = set(patching._awaited)
    for module in sorted({module for module, _ in awaited}):
        with contextlib.suppress(Exception):  # it is not installed, or cannot load here
            importlib.import_module(module)
    found = [(module, key if isinstance(key, str) else None) for module, key in awaited]
    for owner, name in patching._patches:
        if isinstance(owner, types.ModuleType):
            found.append((owner.__name__, name))
        else:
            found.append((owner.__module__, f"{owner.__name__}.{name}"))
    print(json.dumps(found))
"""


def expanded(pattern):
    """`A.{b,c}` stands for `A.b` and `A.c`."""
    choices = [part.strip("{}").split(",") for part in pattern.split(".")]
    return map(".".join, itertools.product(*choices))


def documented():
    table = (ROOT / "docs/upstream.md").read_text().partition("## Patches")[2]
    for libraries, patterns in re.findall(r"^\| (`.*?) \| (.*?) \|", table, re.MULTILINE):
        names = [name for each in re.findall("`(.*?)`", patterns) for name in expanded(each)]
        yield re.findall("`(.*?)`", libraries), names


def test_the_table_of_patches_is_true(scripts):
    printed = scripts.run(LIST_PATCHES, header="").stdout.splitlines()[-1]
    found = {(module.partition(".")[0], name) for module, name in json.loads(printed)}
    rows = list(documented())
    listed = {
        (each, name) for libraries, names in rows for each in libraries for name in [None, *names]
    }
    assert not found - listed
    # Which names exist depends on the version, but one that our code never mentions is stale.
    code = " ".join(path.read_text() for path in (ROOT / "wandb_gym_bridge").rglob("*.py"))
    assert not [name for _, name in listed if name and name.rpartition(".")[2] not in code]
    assert {library for library, _ in listed} == {library for library, _ in found}
