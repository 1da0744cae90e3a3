"""Ordinary recorders in Ray tasks and actors."""

import os
import signal
import tempfile

import pytest
import ray

from wandb_gym_bridge import configure, set_step
from wandb_gym_bridge._core.clip import Origin
from wandb_gym_bridge._transport.link import Link
from wandb_gym_bridge._transport.ray import relay
from wandb_gym_bridge._transport.ray.child import RayChild

from ..support.envs import Tiny, record, recorded, start
from ..support.scripts import bridge_warnings, wait_until

pytestmark = [pytest.mark.needs("ray"), pytest.mark.usefixtures("driver")]


@ray.remote(resources={"far": 1})
def record_far(first):
    with tempfile.TemporaryDirectory() as folder:  # gone before the driver could read it
        record(folder, Tiny(first=first))
    return os.environ["USERS_HOOK_RAN"]


@ray.remote
class Player:
    def start(self, folder):
        self.env = start(recorded(folder))
        return os.getpid()

    def record_with_sb3(self, folder):
        from stable_baselines3.common.vec_env import DummyVecEnv, VecVideoRecorder

        env = VecVideoRecorder(DummyVecEnv([Tiny]), folder, lambda step: step == 0, 2)
        env.reset()
        env.step([0])
        env.close()


def test_tasks_deliver_once_while_the_run_goes_on(server, runs, run):
    configure(stream=True)
    assert ray.get([record_far.remote(first) for first in (0, 10)]) == ["yes", "yes"]
    wait_until(lambda: len(server.runs[run.id].mp4s) == 2)
    run.log({"loss": 1}, step=4)
    stored = runs.finish(run)
    assert stored.metrics == [(4, {"loss": 1})]
    assert sorted(upload.shades for upload in stored.videos) == [[0, 1, 2, 3], [10, 11, 12, 13]]
    assert stored.videos[0].caption.endswith("return 7.5")
    assert stored.videos[0].data.index(b"moov") < 100  # the setting reached the worker


@pytest.mark.needs("stable-baselines3")
def test_an_actors_open_clip_is_collected_at_the_run_end(runs, run, tmp_path):
    configure(remove_files=True)
    player = Player.remote()
    ray.get([player.record_with_sb3.remote(str(tmp_path)), player.start.remote(tmp_path)])
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1], [0, 1]]
    assert len(list(tmp_path.glob("*.mp4"))) == 2  # on another node, the name may be anyone's


def test_an_actor_that_the_script_kills_hands_its_clip_over(runs, run, tmp_path):
    player = Player.remote()
    ray.get(player.start.remote(tmp_path))
    ray.kill(player)
    assert [upload.shades for upload in runs.finish(run).videos] == [[0, 1]]


def test_a_dead_actor_costs_its_clip_and_a_warning(runs, run, said, tmp_path):
    player = Player.remote()
    os.kill(ray.get(player.start.remote(tmp_path)), signal.SIGKILL)
    assert runs.finish(run).videos == []
    assert "dead or stuck" in said.one_warning()


def test_the_buffer_is_bounded(monkeypatch):
    monkeypatch.setattr(relay, "CALL_SECONDS", 1)
    monkeypatch.setattr(relay, "CAPACITY_BYTES", 10)
    actor = relay.RelayActor("small")
    child = RayChild(Link((), Origin.here(), {}), "small")
    monkeypatch.setattr(child._calls, "ask", lambda _seconds, *call: actor.call(*call))
    child._send_clip(b"123456")
    with pytest.raises(TimeoutError, match="stayed full"):
        child._send_clip(b"123456")
    with pytest.raises(ValueError, match="limit"):
        child._send_clip(b"x" * 11)
    assert actor.take_messages() == [b"123456"]
    child._send_clip(b"123456")


def test_a_far_clip_has_the_step_at_which_it_ended(runs, run):
    set_step(100)
    ray.get(record_far.remote(0))
    set_step(200)
    (upload,) = runs.finish(run).videos
    assert "training step 100," in upload.caption


DRIVER = """
import os, ray, wandb_gym_bridge.ray
{init}(address={address!r}, _node_ip_address="127.0.0.1")
wandb.init(monitor_gym=True)

@ray.remote
class Player:
    def play(self, folder):
        import contextlib, io, wandb_gym_bridge
        with contextlib.redirect_stderr(io.StringIO()) as stderr:
            record(folder, episodes=2)
            self.env = start(recorded(folder, name_prefix="open"))
        return stderr.getvalue()

player = Player.remote()
print(ray.get(player.play.remote(os.getcwd())))
{ending}
"""


@pytest.mark.parametrize("ending", ["", "ray.shutdown()"])
def test_a_script_that_never_finishes_its_run(cluster, scripts, ending):
    init = "wandb_gym_bridge.ray.init"
    scripts.run(DRIVER.format(init=init, address=cluster.address, ending=ending))
    assert [len(upload.shades) for upload in scripts.stored.videos] == [4, 4, 2]


def test_without_the_line_a_worker_warns_once(cluster, scripts):
    done = scripts.run(DRIVER.format(init="ray.init", address=cluster.address, ending=""))
    (warning,) = bridge_warnings(done.stdout)
    assert "wandb_gym_bridge.ray.init()" in warning
    assert scripts.stored.videos == []
