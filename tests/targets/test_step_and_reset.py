"""One call that steps some worlds and resets others tells what the two calls would."""

import gymnasium
import numpy as np
import pytest

import simhitch
from simhitch.contract import RUNNING, Actions, Frame, SimulatorError, take

WORLDS = np.arange(9)


def answers(simulator, frame, rng):
    def drawn(field, rows):
        value = rng.uniform(*field.bounds, (len(rows), *field.shape))
        return value if isinstance(field, simhitch.Real) else np.rint(value)

    return {
        role: Actions(
            rows.world,
            rows.agent,
            {name: drawn(field, rows) for name, field in simulator.spec.roles[role].action.items()},
        )
        for role, rows in frame.deciding().items()
    }


def without(actions, worlds):
    return {
        role: Actions(each.world[kept], each.agent[kept], take(each.values, kept))
        for role, each in actions.items()
        if (kept := ~np.isin(each.world, worlds)).any()
    }


def told(frame):
    rows = {
        role: (each.key, each.status, each.reward, dict(each.observation), dict(each.allowed))
        for role, each in frame.rows.items()
    }
    return rows, frame.worlds, frame.state, frame.time, dict(frame.metrics)


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("reactor", {}),
        ("reactor", {"rules": "smpl", "dense_reward": False}),
        ("routing", {"agents": "team", "episode_length": 60}),
        ("routing", {"episode_length": 60}),
        ("CartPole-v1", {"horizon": 15}),
    ],
)
def test_it_equals_a_step_and_then_a_reset(source, options):
    rng, endings = np.random.default_rng(0), 0
    with (
        simhitch.make(source, worlds=len(WORLDS), **options) as one,
        simhitch.make(source, worlds=len(WORLDS), **options) as two,
    ):
        frame = one.reset(WORLDS, WORLDS)
        two.reset(WORLDS, WORLDS)
        for step in range(150):
            ended = frame.worlds[frame.state != RUNNING]
            begun = np.union1d(ended, [step % 3])  # some are cut short
            actions = without(answers(one, frame, rng), begun)
            seeds = rng.integers(1000, size=len(begun))
            frame = Frame.merge(one.step_and_reset(actions, begun, seeds))
            expected = Frame.merge([two.step(actions), two.reset(begun, seeds)])
            np.testing.assert_equal(told(frame), told(expected))
            endings += len(ended)
    assert endings > 5


class FailsToResetTwice(gymnasium.Wrapper):
    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.resets = iter([1, 0])

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed // next(self.resets))


def test_a_reset_that_raises_is_named_as_one():
    envs = simhitch.to_vector(FailsToResetTwice, worlds=8)
    envs.reset(seed=0)
    with pytest.raises(SimulatorError, match=r"reset\(\) raised ZeroDivisionError"):
        for actions in np.random.default_rng(0).integers(2, size=(100, 8)):
            envs.step(actions)
