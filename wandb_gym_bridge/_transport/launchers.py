"""Links the processes that `wandb-gym-bridge run` or torchrun started, through their variables."""

import dataclasses
import hashlib
import json
import os
import platform
from types import ModuleType

from .._core import patching
from .._core.clip import Origin, clock
from . import routing
from .child import join
from .link import Link
from .notices import address, notices
from .starting import link_for_child

_VARIABLE = "_WANDB_GYM_BRIDGE_PARENT"


def follow_launcher() -> None:
    """In each Python under `wandb-gym-bridge run`, which may start others in ways unseen."""
    # A variable also reaches other machines and batch jobs, which are not ours.
    job = [platform.node(), os.environ.get("SLURM_JOB_ID")]
    given = json.loads(os.environ.get(_VARIABLE, "{}"))
    if given.get("job") == job:
        inherited = _link_to(tuple(given["addresses"]), given["rank"])
        own = routing.own_link()
        if own and own.rank != inherited.rank:  # this is a rank, and those are torchrun's
            inherited = dataclasses.replace(own, addresses=own.addresses + inherited.addresses)
        join(inherited)
    link = link_for_child()
    os.environ[_VARIABLE] = json.dumps({"job": job, "addresses": link.addresses, "rank": link.rank})


def hook() -> None:
    follow_ranks()
    # torchrunx starts its ranks with torchrun's code, but gives them their variables only later.
    patching.when_imported("torch.distributed", _hook_process_group)


def _hook_process_group(module: ModuleType) -> None:
    if module.is_available():  # as it is not in every build of torch
        joining = patching.before(follow_ranks, "find the other ranks")
        patching.wrap(module, "init_process_group", joining)


def follow_ranks(*_args: object, **_kwargs: object) -> None:
    """torchrun's ranks on one machine find each other's notices, by a name that they share."""
    error_file = os.environ.get("TORCHELASTIC_ERROR_FILE")
    own = routing.own_link()
    is_linked = own is not None and own.rank is not None
    if error_file is None or int(os.environ.get("WORLD_SIZE", 1)) < 2 or is_linked:
        return
    job = _torchrun_job(error_file)
    # A child of the rank has these variables too, and must leave the rank's notice alone.
    pid = str(os.getpid())
    pid_of_rank = os.environ.setdefault(f"{_VARIABLE}_RANK_{job}", pid)
    if pid == pid_of_rank:
        notices().open(f"{job}-{os.environ['LOCAL_RANK']}")
    local_ranks = range(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    addresses = tuple(address(f"{job}-{rank}") for rank in local_ranks)
    link = _link_to(addresses, int(os.environ["RANK"]))
    if own:
        link = dataclasses.replace(link, addresses=addresses + own.addresses, settings=own.settings)
    join(link)


def _torchrun_job(error_file: str) -> str:
    """A name that is the same in all the ranks of one attempt on this machine."""
    if error_file in ("", os.devnull):  # under --log-dir /dev/null, they share only their parent
        attempt = os.environ.setdefault(f"{_VARIABLE}_TORCHRUN", str(os.getppid()))
    else:
        attempt = os.path.dirname(os.path.dirname(error_file))
    return hashlib.sha256(os.fsencode(platform.node() + attempt)).hexdigest()[:24]


def _link_to(addresses: tuple[str, ...], rank: int | None) -> Link:
    return Link(addresses, Origin(time=clock(), thread=0), settings={}, rank=rank)
