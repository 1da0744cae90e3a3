"""Whole scripts under `wandb-gym-bridge run --record`: their workers, and how they end."""

import re
import signal

import pytest

from .envs import returns, shown

once = pytest.mark.once
HEADER = """\
import gymnasium as gym, numpy as np, wandb
from tests.record.envs import Grid, Walk, walk
"""


def launch(scripts, code, *options):
    launcher = ("-m", "wandb_gym_bridge", "run", "--record", "--record-envs", "Walk-*,Mine*")
    return scripts.start(*launcher, *options, scripts.write(code, HEADER))


@once
def test_the_script_dies_of_its_own_exception_and_the_failure_arrives(scripts):
    code = """
        wandb.init()
        walk(gym.make("Walk-v0"), length=9, fault="raise", at=5)
    """
    done = scripts.finish(launch(scripts, code), status=1)
    assert "ZeroDivisionError: the env's own" in done.stderr
    (upload,) = scripts.stored.videos
    assert (upload.key, shown(upload.data)) == ("videos/failure", [0, 1, 2, 3, 4])
    assert "4 steps, then ZeroDivisionError in step" in upload.caption


@once
def test_a_policy_that_raises_leaves_a_video_and_the_same_traceback(scripts):
    code = """
        def policy(observation):
            if observation[0] == 5:
                raise ValueError("the logits hold a NaN")
            return np.ones(1)

        wandb.init()
        env = gym.make("Walk-v0")
        observation, _ = env.reset(options={"length": 9})
        while True:
            observation, *_ = env.step(policy(observation))
    """
    done = scripts.finish(launch(scripts, code), status=1)
    traceback = re.search(r"Traceback.*hold a NaN", done.stderr, re.DOTALL)[0]
    assert re.findall(r", in (.*)", traceback) == ["<module>", "policy"]
    (upload,) = scripts.stored.videos
    assert (upload.key, shown(upload.data)) == ("videos/failure", [0, 1, 2, 3, 4, 5])
    assert "5 steps, then ValueError" in upload.caption
    assert scripts.stored.exit_code == 1


@once
@pytest.mark.needs("stable-baselines3")
def test_ppo_on_a_class_in_the_script(scripts):
    code = """
        from stable_baselines3 import PPO

        class Mine(Grid):
            def render(self):
                return super().render()

        wandb.init()
        PPO("MlpPolicy", Mine(), n_steps=8, batch_size=8, n_epochs=1).learn(8)
    """
    scripts.finish(launch(scripts, code))
    (upload,) = scripts.stored.videos
    assert upload.caption == "Mine, episode 0, training step 5, 5 steps, terminated, return 5"
    assert len(shown(upload.data)) == 6


@once
def test_episodes_in_a_pool_that_is_left_by_with(scripts):
    code = """
        import multiprocessing
        env = gym.make("Walk-v0")

        def rollout(pay):
            walk(env, pay)

        wandb.init()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(rollout, [2, 3, 1])
    """
    assert "lost" not in scripts.finish(launch(scripts, code)).stderr
    found = returns(scripts.stored.videos)
    assert (found["videos/best"], found["videos/worst"]) == ([9], [3])


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_with_an_env_of_the_scripts_own(scripts, method):
    code = f"""
        class Mine(Walk):
            def step(self, action):
                return super().step(action)

        gym.register("Mine-v0", Mine)

        if __name__ == "__main__":
            wandb.init()
            env = gym.vector.AsyncVectorEnv([lambda: gym.make("Mine-v0")] * 3, context="{method}")
            for pays in ([2, 7, 3], [4, 5, 1]):
                env.reset()
                for _ in range(3):
                    env.step(np.array(pays, np.float32)[:, None])
    """
    scripts.finish(launch(scripts, code))
    ends = {
        each.key: re.sub(r".*episode \d of|, env step.* terminated", "", each.caption).strip()
        for each in scripts.stored.videos
    }
    assert len(scripts.stored.videos) == 4
    assert ends["videos/best"] == "worker 1, return 21"
    assert ends["videos/worst"] == "worker 2, return 3"


@once
def test_ctrl_c_cuts_the_last_wait_short(scripts):
    code = """
        run = wandb.init()
        run.log({"loss": 1})
        from tests.record.known import known
        walk(known(on_render="hang"))
        run.finish()
        print("the next line")
    """
    job = launch(scripts, code)
    while "Ctrl-C skips this" not in (line := job.stderr.readline()):
        assert line
    job.send_signal(signal.SIGINT)
    done = scripts.finish(job, warnings=["1 episode not yet rendered"])
    assert (done.stdout, scripts.stored.exit_code) == ("the next line\n", 0)
    assert scripts.stored.metrics == [(0, {"loss": 1}), (1, {})]  # and the curves' last point


@once
def test_a_handler_that_exits_shortens_the_last_wait(scripts):
    code = """
        import signal, sys
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        wandb.init()
        walk(gym.make("Walk-v0"), steps=2)
        signal.raise_signal(signal.SIGTERM)
    """
    assert "for at most 10 s" in launch(scripts, code).communicate()[1]


@once
def test_an_env_that_was_followed_before_a_fork_is_followed_in_the_worker(scripts):
    code = """
        import multiprocessing, wandb_gym_bridge
        from tests.record.libraries import Plain, discrete

        env = wandb_gym_bridge.follow(Plain())
        wandb.init()
        arguments = env, np.random.default_rng(0), False
        worker = multiprocessing.get_context("fork").Process(target=discrete, args=arguments)
        worker.start()
        worker.join()
    """
    scripts.finish(launch(scripts, code))
    assert [shown(upload.data) for upload in scripts.stored.videos] == [[0, 1, 2, 3, 4]]


@once
def test_workers_that_are_killed_in_their_first_episode_hand_it_over(scripts):
    code = """
        wandb.init()
        env = gym.vector.AsyncVectorEnv([lambda: gym.make("Walk-v0")] * 2, context="fork")
        env.reset()
        env.step(np.ones((2, 1), np.float32))
        env.close(terminate=True)
    """
    scripts.finish(launch(scripts, code))
    assert [shown(upload.data) for upload in scripts.stored.videos] == [[0, 1]]


@once
def test_a_crash_that_closes_its_workers_on_the_way_out_is_filmed(scripts):
    code = """
        wandb.init()
        env = gym.vector.AsyncVectorEnv([lambda: gym.make("Walk-v0")] * 2, context="fork")
        try:
            env.reset()
            env.step(np.ones((2, 1), np.float32))
            raise ValueError("the policy's")
        finally:
            env.close()
    """
    scripts.finish(launch(scripts, code), status=1)
    assert "then ValueError" in scripts.stored.videos[0].caption
