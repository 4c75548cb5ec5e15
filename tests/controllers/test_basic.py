"""What a user's controller returns, or is shown, stays its own to write to."""

import numpy as np
import pytest

import simhitch
from simhitch.contract import AGENT, Controller, join
from simhitch.controllers.resolve import make_controller
from simhitch.stepping.rollout import Plan, play

TORQUE = np.zeros(1, np.float32)


def fresh(observation):
    return np.float32([-2 * observation[1]])


def reusing(wrap):
    def act(observation):
        TORQUE[:] = fresh(observation)
        return wrap(TORQUE)

    return act


LIST = [0.0]


def reusing_a_list(observation):
    LIST[:] = fresh(observation)
    return {"action": LIST}


def memos(source, controller):
    with simhitch.make(source, worlds=3, horizon=5) as simulator:
        steps = play(
            simulator, make_controller(controller, simulator), Plan(0, range(3)), remember=True
        )
        return join([each.transitions[AGENT].memo for each in steps if each.transitions])


@pytest.mark.parametrize(
    "controller",
    [
        reusing(lambda torque: torque),
        reusing(lambda torque: {"action": torque}),
        reusing(lambda torque: (torque, None)),
        reusing(lambda torque: torque.reshape(())),
        reusing_a_list,
    ],
)
def test_a_function_may_return_the_same_array_each_time(controller):
    np.testing.assert_equal(memos("Pendulum-v1", controller), memos("Pendulum-v1", fresh))


def test_a_controller_may_write_to_its_observations_and_its_earlier_actions():
    class Scribbling(Controller):
        actions = np.zeros(3, np.int64)

        def act(self, role, rows):
            self.actions[:] = rows.observation["observation"][:, 3] > 0
            rows.observation["observation"][:] = 0
            return {"action": self.actions}

    due = memos("CartPole-v1", lambda observation: int(observation[3] > 0))
    np.testing.assert_equal(memos("CartPole-v1", Scribbling()), due)
