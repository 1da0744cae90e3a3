"""dm_control gives a task's own end the discount of a time limit, unless the agent failed."""

import numpy as np
import pytest

from wandb_gym_bridge._record import apis

from .libraries import dm_composer, dm_suite

pytestmark = pytest.mark.needs("dm-control")


def flags_at_the_end(env):
    """Whether it terminated, and whether it was truncated."""
    result = env.reset()
    action = np.zeros(env.action_spec().shape)
    while not result.last():
        result = env.step(action)
    assert result.discount == 1
    return apis.api_for(type(env)).read_step(env, action, result)[2:4]


@pytest.mark.parametrize("make", [dm_suite, dm_composer])
def test_a_time_limit(make):
    assert flags_at_the_end(make()) == (False, True)


def test_a_suite_task_that_ends_well():
    env = dm_suite()
    env.task.get_termination = lambda _physics: 1.0
    assert flags_at_the_end(env) == (True, False)


def test_a_maze_whose_goal_is_reached():
    import labmaze
    from dm_control import composer
    from dm_control.locomotion.arenas import mazes
    from dm_control.locomotion.tasks import random_goal_maze
    from dm_control.locomotion.walkers import JumpingBallWithHead

    class Reached(random_goal_maze.RepeatSingleGoalMaze):
        def before_step(self, physics, *args):
            super().before_step(physics, *args)
            self._walker.set_pose(physics, position=self._target_position)

    arena = mazes.MazeWithTargets(labmaze.FixedMazeWithRandomGoals("*****\n*P G*\n*****\n"))
    walker = JumpingBallWithHead()
    task = Reached(walker, arena)
    for observable in task.observables.values():
        observable.enabled = False  # some would need OpenGL
    assert flags_at_the_end(composer.Environment(task, time_limit=30)) == (True, False)
