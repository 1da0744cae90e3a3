"""`_record` is loaded, and env classes are patched, only once `record` is on."""

import pytest

from .envs import returns

pytestmark = pytest.mark.once
HEADER = """\
import os, sys
import wandb_gym_bridge
import gymnasium as gym, wandb
from tests.support.envs import Tiny, play, record

class Plain:
    def reset(self):
        self.tiny = Tiny(rewards=(1,))
        return self.tiny.reset()

    def step(self, action):
        return self.tiny.step(action)

    def render(self):
        return self.tiny.render()

def assert_untouched():
    assert not [name for name in sys.modules if "wandb_gym_bridge._record." in f"{name}."]
    from gymnasium.envs.classic_control.cartpole import CartPoleEnv
    for cls in (gym.Env, gym.Wrapper, gym.wrappers.TimeLimit, CartPoleEnv, Tiny, Plain):
        assert not hasattr(cls, "__is_followed__")
        for name, member in vars(cls).items():
            code = getattr(getattr(member, "__func__", member), "__code__", None)
            assert not (code and f"wandb_gym_bridge{os.sep}_" in code.co_filename), (cls, name)
"""
VARIABLE = 'os.environ["WANDB_GYM_BRIDGE_RECORD"] = "1"'
CONFIGURE = "wandb_gym_bridge.configure(record=True)"


def names(stored):
    return sorted({upload.name for upload in stored.videos})


def test_with_record_off_nothing_of_it_is_there(scripts):
    scripts.run(
        """
        wandb_gym_bridge.configure(min_interval=0, record=False, record_envs="Tiny")
        plain = wandb_gym_bridge.follow(Plain())
        with wandb.init(monitor_gym=True):
            play(gym.make("CartPole-v1"))
            play(plain)
            record()
            wandb_gym_bridge.log_video("videos/rl-video-episode-0.mp4", key="given")
            envs = gym.vector.AsyncVectorEnv([lambda: assert_untouched() or Tiny()])
            envs.reset()
            envs.close()
        assert_untouched()
        """,
        header=HEADER,
    )
    assert scripts.stored.videos


@pytest.mark.needs("pygame-ce")
@pytest.mark.parametrize(
    "switching",
    [f"{CONFIGURE}; wandb.init()", f"wandb.init(); {CONFIGURE}", f"{VARIABLE}; wandb.init()"],
    ids=["configure, init", "init, configure", "variable, init"],
)
def test_envs_that_were_made_before_it_are_recorded(scripts, switching):
    scripts.run(
        f"""
        wandb_gym_bridge.configure(record_envs="Tiny")
        envs = [gym.make("CartPole-v1"), Tiny(), wandb_gym_bridge.follow(Plain())]
        for env in envs:
            play(env)
        assert_untouched()
        {switching}
        for env in envs:
            play(env)
        """,
        header=HEADER,
    )
    assert names(scripts.stored) == ["CartPole-v1", "Plain", "Tiny"]


@pytest.mark.needs("pygame-ce", "gymnasium>=1")
def test_so_is_the_batched_cartpole(scripts):
    scripts.run(
        f"""
        envs = gym.make_vec("CartPole-v1", 2)
        wandb.init()
        assert_untouched()
        {CONFIGURE}
        envs.reset()
        for _ in range(30):
            envs.step(envs.action_space.sample() * 0)
        """,
        header=HEADER,
    )
    assert names(scripts.stored) == ["CartPole"]


@pytest.mark.needs("pygame-ce")
def test_the_variable_is_read_again_when_an_env_is_made(scripts):
    scripts.run(
        f"""
        wandb.init()
        {VARIABLE}
        play(gym.make("CartPole-v1"))
        """,
        header=HEADER,
    )
    assert names(scripts.stored) == ["CartPole-v1"]


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_get_the_setting_from_their_parent(scripts, method):
    scripts.run(
        f"""
        if __name__ == "__main__":
            wandb_gym_bridge.configure(record=True, record_envs="Tiny")
            envs = gym.vector.AsyncVectorEnv([Tiny], context="{method}")
            with wandb.init():
                envs.reset()
                for _ in range(3):
                    envs.step([0])
                envs.close()
        """,
        header=HEADER,
    )
    assert returns(scripts.stored.videos) == {"videos": [7.5]}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_so_do_workers_that_were_started_before_it(scripts, method):
    scripts.run(
        f"""
        import time
        from wandb_gym_bridge._wiring.record_switch import NOTICE_SECONDS
        if __name__ == "__main__":
            envs = gym.vector.AsyncVectorEnv([Tiny], context="{method}")
            envs.reset()
            with wandb.init():
                wandb_gym_bridge.configure(record=True, record_envs="Tiny")
                time.sleep(NOTICE_SECONDS)
                envs.reset()
                for _ in range(3):
                    envs.step([0])
                envs.close()
        """,
        header=HEADER,
    )
    assert returns(scripts.stored.videos) == {"videos": [7.5]}


def test_uninstall_takes_every_patch_off_and_install_puts_it_back(scripts):
    scripts.run(
        """
        plain = wandb_gym_bridge.follow(Plain())
        wandb_gym_bridge.configure(record=True)
        play(gym.make("CartPole-v1"))
        play(plain)
        wandb_gym_bridge.uninstall()
        assert wandb.gym.monitor.__module__ == "wandb.integration.gym"
        loaded = {name: sys.modules.pop(name) for name in list(sys.modules) if "._record" in name}
        assert_untouched()
        sys.modules.update(loaded)
        wandb_gym_bridge.install()
        with wandb.init():
            play(plain)
        """,
        header=HEADER,
    )
    assert names(scripts.stored) == ["Plain"]


@pytest.mark.needs("dm-control")
def test_a_suite_env_that_was_loaded_before_it_has_its_tasks_name(scripts):
    scripts.run(
        f"""
        from dm_control import suite
        env = suite.load("cartpole", "balance", task_kwargs={{"time_limit": 0.03}})
        assert_untouched()
        {CONFIGURE}
        with wandb.init():
            env.reset()
            while not env.step([0.5]).last():
                pass
        """,
        header=HEADER,
    )
    assert names(scripts.stored) == ["cartpole-balance"]
