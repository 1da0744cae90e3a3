import contextlib
import logging
import os
import signal
import uuid
from importlib import metadata

import pytest
from hypothesis import HealthCheck, Phase, settings
from packaging.requirements import Requirement

import wandb_gym_bridge
from wandb_gym_bridge._core import guard, process_state
from wandb_gym_bridge._delivery import session
from wandb_gym_bridge._sources.recorders.recordings import by_writer
from wandb_gym_bridge._transport.notices import notices
from wandb_gym_bridge._wiring import lifecycle

pytest.register_assert_rewrite("tests.support")

from .support.scripts import Scripts  # noqa: E402
from .support.server import Server  # noqa: E402

for name in [name for name in os.environ if name.startswith("WANDB_")]:
    del os.environ[name]
os.environ.update(
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    WANDB_CONSOLE="off",
    WANDB_DISABLE_GIT="true",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_META="true",
    WANDB_X_SAVE_REQUIREMENTS="false",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # or Ray swaps 127.0.0.1 for the outward address
    RAY_worker_niceness="0",  # at Ray's 15, other tests starve its workers into timeouts
    SDL_VIDEODRIVER="dummy",
    SDL_AUDIODRIVER="dummy",
    OMP_NUM_THREADS="1",
)

# A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking would start hundreds of real runs
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def is_installed(text):
    requirement = Requirement(text)
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def pytest_addoption(parser):
    parser.addoption(
        "--require",
        action="append",
        default=[],
        metavar="NAME",
        help="fail unless tests that need this distribution run",
    )


def pytest_ignore_collect(collection_path):
    """A folder of tests may import the library that it is named for."""
    library = {"sb3": "stable-baselines3", "ray": "ray"}.get(collection_path.name)
    return True if library and not is_installed(library) else None


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def needs(item):
        return [text for marker in item.iter_markers("needs") for text in marker.args]

    unfit = [item for item in items if not all(map(is_installed, needs(item)))]
    config.hook.pytest_deselected(items=unfit)
    items[:] = [item for item in items if item not in unfit]
    covered = {Requirement(text).name for item in items for text in needs(item)}
    if missing := set(config.getoption("require")) - covered:
        raise pytest.UsageError(f"no test of {', '.join(sorted(missing))} would run")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    import wandb

    server = Server()
    home = str(tmp_path_factory.mktemp("wandb"))
    folders = dict.fromkeys(("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"), home)
    os.environ.update(server.env, **folders, NETRC=f"{home}/netrc")
    yield server
    wandb.teardown()
    server.shutdown()


class Said(logging.Handler):
    """What the bridge printed and swallowed. A test must take each warning that it causes."""

    def __init__(self):
        super().__init__()
        self.lines, self.warnings, self.swallowed = [], [], []

    def __call__(self, message, warning=False):
        (self.warnings if warning else self.lines).append(message)

    def emit(self, record):
        self.swallowed.append(self.format(record))

    def one_warning(self):
        assert len(self.warnings) == 1, (self.warnings, self.swallowed)
        self.swallowed.clear()
        return self.warnings.pop()


@pytest.fixture(autouse=True)
def said(monkeypatch, tmp_path):
    """Gives each test a fresh bridge, and fails it if the bridge swallowed an error."""
    said = Said()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(guard, "say", said)
    monkeypatch.setattr(guard.logger, "handlers", [said])
    monkeypatch.setattr(session, "say", said)
    guard.logger.setLevel(logging.DEBUG)
    relay = notices().relay  # Ray's tests share one job
    process_state.renew()
    notices().relay = relay
    wandb_gym_bridge.install()
    yield said
    for recording in list(by_writer().values()):
        recording.release()
    assert not lifecycle.runs().live
    assert not said.swallowed, "\n".join(said.swallowed)
    assert not said.warnings


class Runs:
    """Real wandb runs in this process, against the stand-in server."""

    def __init__(self, server, folder):
        self.server, self.folder, self.started = server, folder, []

    def init(self, **options):
        import wandb

        options = {"monitor_gym": True, "id": uuid.uuid4().hex, "dir": self.folder, **options}
        self.started.append(wandb.init(**options))
        return self.started[-1]

    def finish(self, run):
        run_id = run.id
        self.started.remove(run)
        run.finish()
        return self.server.runs[run_id]


@pytest.fixture
def runs(server, said, tmp_path):
    import wandb

    runs = Runs(server, tmp_path)
    yield runs
    for run in runs.started:
        run.finish()
    wandb.tensorboard.unpatch()


@pytest.fixture
def run(runs):
    return runs.init()


@pytest.fixture
def scripts(server):
    scripts = Scripts(server, uuid.uuid4().hex)
    yield scripts
    for process in scripts.processes:
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
