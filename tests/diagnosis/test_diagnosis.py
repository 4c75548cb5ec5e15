"""The policies are written by hand, as what a learner arrives at, so that nothing is trained."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import simhitch
from simhitch.checking import check_before_training
from simhitch.diagnosis import LearningCurve, diagnose, early_warning
from simhitch.diagnosis.signals import signals
from simhitch.encoding.codec import Scaling, leaves
from simhitch.policy import Policy
from simhitch.policy.memory import Memory
from simhitch.policy.network import Layer, Network
from simhitch.policy.role import RolePolicy
from tests.checking import variations
from tests.checking.kettles import Deaf
from tests.envs import Doors, Nested, Parcels
from tests.many_agents import Relay, Shifts
from tests.policies import untrained

FAULTS = Path(__file__).parents[1] / "checking" / "faults" / "learning"
STEPS = 200_000  # enough that the size of the samples does not depend on the clock


def curve_of(training, evaluations=(), episodes=2000):
    def points(means):
        return [(STEPS * (n + 1) // len(means), mean) for n, mean in enumerate(means)]

    return LearningCurve(STEPS, episodes, points(training), points(evaluations))


def diagnosed(source, weight, bias=0, curve=None, memory=None, findings=(), **options):
    """Under a linear policy of the observation in physical units."""
    if isinstance(source, str):
        source = f"{FAULTS / source}.py:make"
    with simhitch.make(source, worlds=16, **options) as simulator:
        ((name, role),) = simulator.spec.roles.items()
        fields = leaves(role.observation).items()
        scaling = {key: Scaling(np.zeros(f.shape), np.ones(f.shape)) for key, f in fields}
        weight = np.atleast_2d(np.float32(weight))
        network = Network([Layer(weight, np.float32(bias + np.zeros(len(weight))))])
        policy = Policy({name: RolePolicy(role, scaling, np.inf, network, memory)})
        return diagnose(simulator, policy, curve or curve_of([]), findings=findings)


def kinds(*arguments, **keywords):
    return [each.kind for each in diagnosed(*arguments, **keywords).symptoms]


@pytest.mark.parametrize(
    ("name", "kind", "learnt", "right"),
    [
        ("r01", "reward-cycle", ([-1000], 500), ([0], 1)),
        ("r15", "goal-unobserved", ([0], 0), ([-1, 2], 0)),
        ("r21", "stalling-pays", (-0.15 * np.eye(2), 0), (-10 * np.eye(2), 0)),
        ("r23", "quitting-pays", (np.zeros((2, 2)), [-1, 0]), (-10 * np.eye(2), [14, 0])),
        ("r28", "reward-never-seen", (np.zeros((6, 6)), 0), (-10 * np.eye(6), 0)),
    ],
)
def test_the_cause_is_named_and_nothing_is_said_of_its_twin(name, kind, learnt, right):
    assert kinds(name, *learnt) == [kind]
    assert kinds(f"fixed/{name}", *right) == []


@pytest.mark.parametrize(
    ("source", "weight", "kind"),
    [
        (Deaf, [-1, 0], "action-ignored"),
        (variations.PaidForOutdoors, [-0.1, 0.1], "reward-ignores-action"),
        (variations.Room, [0.1, -0.1], "no-learning"),
    ],
)
def test_a_policy_that_is_no_better_than_random_is_told_why(source, weight, kind):
    assert kinds(source, weight) == [kind]


def test_a_race_to_the_goal_is_not_quitting():
    toward_the_goal = [[0, -1], [-1, 0], [0, 0], [0, 0]], [4, 4, -9, -9]
    assert kinds(variations.RunningCosts, *toward_the_goal) == []


class Draughty(variations.Room):
    def start(self, rng):
        super().start(rng)
        self.wanted += 15


def test_an_input_on_its_bound_is_named():
    (symptom,) = diagnosed(Draughty, [-1, 1]).symptoms
    assert symptom.kind == "input-saturated" and "upper bound, 1," in symptom.message


def test_too_high_a_gain_chatters_and_a_sound_one_does_not():
    assert kinds(variations.Room, [-30, 30]) == ["input-chatters"]
    assert kinds(variations.Room, [-0.5, 0.5]) == []


def test_the_curve_tells_of_more_to_gain_and_of_a_gap_in_deployment():
    def of(*curves):
        return kinds(variations.Room, [-0.5, 0.5], curve=curve_of(*curves))

    assert of(np.linspace(-900, -300, 40), np.linspace(-800, -200, 12)) == ["still-improving"]
    assert of([-900, *[-300] * 39], [-800, *[-200] * 11]) == []
    assert of([-900, *[-2] * 39], [-800, *[-20] * 11]) == ["deployment-gap"]


def test_a_swamped_term_is_passed_on_from_the_check():
    findings = check_before_training(f"{FAULTS / 'r26.py'}:make")
    (line,) = diagnosed("r26", [0], 0.5, findings=findings).lines
    assert "reward_delay moves the reward about 1,000 times as much as info.reward_energy" in line


def test_a_hopeless_run_is_told_early_and_a_slow_one_is_not():
    noise = np.random.default_rng(0).normal(size=20)
    assert early_warning(curve_of([0] * 4), 0.1).kind == "reward-never-seen"
    assert early_warning(curve_of(noise), 0.2) is None
    assert early_warning(curve_of(noise), 0.5).kind == "no-learning"
    assert early_warning(curve_of(noise + np.arange(20) / 3), 0.5) is None


def test_the_section_says_what_is_used_and_draws_it():
    (section,) = diagnosed(variations.SensorDelay, [-0.2, 0.2, 0]).sections
    assert "It uses observation[0] and observation[1]." in section.text
    assert "ignores observation[2]." in section.text
    assert "falls as observation[0] rises" in section.text
    assert "rises as observation[1] rises" in section.text
    (draw,) = section.figures.values()
    draw(axes := Figure().subplots())
    assert axes.get_ylabel() == "action" and len(axes.collections[0].get_offsets()) > 100


def test_a_signal_that_is_used_only_through_the_memory_counts():
    memory = Memory(2, np.zeros(1, np.float32), (1.0,))
    # The observation, the last action, and then the observation and action of a step before.
    (section,) = diagnosed(variations.Room, [0, 0, 0, 0, 0.1, 0], -2, memory=memory).sections
    assert section.table.rows == [["observation[0]", "0%"], ["observation[1]", "100%"]]


@pytest.mark.parametrize("steps", [1, 2000])
@pytest.mark.parametrize("source", [Doors, Nested, Parcels, Shifts, Relay, variations.BlankCamera])
def test_masks_sets_pictures_and_many_agents_are_explained(source, steps):
    with simhitch.make(source, worlds=4) as simulator:
        roles = simulator.spec.roles
        policy = Policy({name: untrained(role) for name, role in roles.items()})
        diagnosis = diagnose(simulator, policy, LearningCurve(steps, steps // 10, ()))
    assert diagnosis.sections or steps == 1
    for section in diagnosis.sections:
        assert len(section.table.rows) in {len(signals(r.observation, 32)) for r in roles.values()}
        for draw in section.figures.values():
            draw(Figure().subplots())
