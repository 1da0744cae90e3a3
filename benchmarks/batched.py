"""What `record` costs a batched env. It needs torch and MuJoCo, and `mjlab` needs that.

python benchmarks/batched.py steps [ENVS ...]
python benchmarks/batched.py rows [MINUTES]
python benchmarks/batched.py mjlab [ENVS [ITERATIONS [ROUNDS]]]
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
from common import in_new_process, print_table, scratch_folder

JOINTS = 29  # as a G1 has, and its terms and observations too
TERMS = 14
OBSERVATIONS = {"actor": 99, "critic": 111}
ROLLOUT = 24
G1 = "Mjlab-Velocity-Flat-Unitree-G1"


class Held(SimpleNamespace):
    """Unlike its base, it can be a weak key."""

    __hash__ = object.__hash__


class Rewards(Held):
    def compute(self):
        pass


def stand_in(envs, mean_length):
    """It has the arrays of mjlab's G1, and does nothing but end episodes at random."""
    import mujoco
    import torch

    torch.set_num_threads(1)
    links = '<body><joint/><geom size=".1"/></body>' * JOINTS
    body = f'<body><freejoint/><geom size=".1"/>{links}</body>'
    model = mujoco.MjModel.from_xml_string(f"<mujoco><worldbody>{body}</worldbody></mujoco>")
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def random(*shape):
        return torch.rand(envs, *shape, device=device)

    class ManagerBasedRlEnv:
        __module__ = "mjlab.envs.manager_based_rl_env"
        max_episode_length = 1000
        step_dt = 0.02

        def reset(self):
            pass

        def step(self, action):
            fell = random() < 1 / mean_length
            self.termination_manager._term_dones = {"time_out": never, "fell_over": fell}
            self.reward_manager.compute()
            return observations, reward, fell, never, {}

    env, never = ManagerBasedRlEnv(), random() < 0
    observations = {group: random(size) for group, size in OBSERVATIONS.items()}
    viewer = Held(distance=3, fovy=None, geom_group=[1] * 6, origin_type=Held(name="WORLD"))
    env.cfg = Held(auto_reset=True, commands={}, viewer=viewer)
    env.sim = Held(mj_model=model, data=Held(qpos=random(model.nq)), expanded_fields=set())
    env.episode_length_buf = never
    names = [f"term_{number}" for number in range(TERMS)]
    env.reward_manager = Rewards(active_terms=names, _step_reward=random(TERMS), _env=env)
    env.termination_manager = Held(active_terms=["time_out", "fell_over"])
    reward = env.reward_manager._step_reward.sum(1) * env.step_dt
    return env, random(JOINTS)


def followed_stand_in(envs, mean_length):
    import wandb

    import wandb_gym_bridge
    from wandb_gym_bridge._record.follow import discover

    wandb_gym_bridge.configure(record=True, quiet=True)
    env, action = stand_in(envs, mean_length)
    discover.watch_if_env(type(env))
    run = wandb.init()
    env.reset()
    return run, env, action


def measure_steps(envs, mean_length):
    from wandb_gym_bridge._record.follow.batched import following

    def seconds_of(env, action, steps, run=None):
        start = time.perf_counter()
        for step in range(steps):
            env.step(action)
            if run and step % ROLLOUT == 0:
                run.log({"loss": 0})
        return (time.perf_counter() - start) / steps

    steps = min(20_000, 8_000_000 // envs)
    run, env, action = followed_stand_in(envs, mean_length)
    seconds_of(env, action, steps // 2, run)
    added = seconds_of(env, action, steps, run) - seconds_of(*stand_in(envs, mean_length), steps)
    (rings,) = (each.tracker._rings for each in following._live().values())
    return {
        "seconds": added,
        "megabytes": (rings._recent.nbytes + rings._whole.nbytes) / 1e6,
        "recent_steps": rings.recent_steps,
        "whole_envs": envs if rings.recent_steps >= 1000 else rings._whole.shape[2],
    }


def steps(*counts):
    rows = []
    for envs in counts or (64, 4096, 40_960):
        short, long = (in_new_process(__file__, "measure_steps", envs, n) for n in (50, 1000))
        times = [f"{each['seconds'] * 1e6:,.0f} µs" for each in (short, long)]
        kept = [f"{long['megabytes']:.0f} MB", long["recent_steps"], long["whole_envs"]]
        rows.append([f"{envs:,}", *times, *kept])
    header = ["Envs", "A step, in episodes of 50", "Of 1,000", "Rings", "Last steps of each"]
    print_table([*header, "Envs kept whole"], rows)


def rows(minutes=8):
    """4,096 envs take 61 steps a second, in episodes of 50."""
    process, table = psutil.Process(), []
    with scratch_folder():
        run, env, action = followed_stand_in(4096, 50)
        folder, start, step = Path(run.dir).parent / "episodes", time.monotonic(), 0
        for minute in range(1, minutes + 1):
            used = time.process_time()
            while time.monotonic() < start + 60 * minute:
                step += 1
                env.step(action)
                if step % ROLLOUT == 0:
                    run.log({"loss": 0}, step=step // ROLLOUT)
                time.sleep(max(0, start + step / 61 - time.monotonic()))
            disk = sum(each.stat().st_size for each in list(os.scandir(folder)) if each.is_file())
            table.append(
                [
                    minute,
                    f"{step * 4096 / 50:,.0f}",
                    f"{process.memory_info().rss / 1e6:.0f} MB",
                    f"{disk / 1e6:.0f} MB",
                    f"{(time.process_time() - used) / 60:.0%}",
                ]
            )
        run.finish()
    print_table(["Minute", "Episodes", "Memory", "Disk", "Of a core"], table)


def measure_mjlab(way, envs, iterations):
    """The seconds from the end of the first iteration to that of the last."""
    if way == "record":
        import wandb_gym_bridge

        wandb_gym_bridge.configure(record=True)
    import torch
    from mjlab.scripts.train import main
    from rsl_rl.utils.logger import Logger

    ends, log = [], Logger.log

    def timed(*args, **kwargs):
        log(*args, **kwargs)
        ends.append(time.perf_counter())

    Logger.log = timed
    sys.argv[1:] = [G1, "--env.scene.num-envs", str(envs), "--agent.max-iterations"]
    sys.argv += [str(iterations), *(["--video", "True"] if way == "video" else [])]
    if not torch.cuda.is_available():
        sys.argv += ["--gpu-ids", "None"]
    main()
    return ends[-1] - ends[0]


def mjlab(envs=64, iterations=20, rounds=3):
    ways = {"none": "No video", "record": "`--record`", "video": "mjlab's `--video`"}
    times = {way: [] for way in ways}
    for _ in range(rounds):
        for way in ways:
            times[way].append(in_new_process(__file__, "measure_mjlab", way, envs, iterations))
    table = []
    for way, label in ways.items():
        ratios = sorted(own / plain for own, plain in zip(times[way], times["none"], strict=True))
        each = statistics.median(times[way]) / (iterations - 1)
        spread = f"{ratios[0]:.3f} to {ratios[-1]:.3f}"
        table.append([label, f"{each:.2f} s", f"{statistics.median(ratios):.3f}x", spread])
    print_table(["Training", "An iteration", "Ratio", "Its range"], table)


if __name__ == "__main__":
    is_child = sys.argv[1] == "--measure"
    name, *arguments = sys.argv[1 + is_child :]
    arguments = [int(each) if each.isdigit() else each for each in arguments]
    if is_child:
        with scratch_folder():
            print(json.dumps(globals()[name](*arguments)), flush=True)
    else:
        {"steps": steps, "rows": rows, "mjlab": mjlab}[name](*arguments)
