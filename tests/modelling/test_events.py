import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import simhitch
from simhitch import Choice, Real, Set, control, metric, observed
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Actions
from simhitch.modelling import events

JOB_SHOP = f"{Path(__file__).parents[2] / 'examples' / 'job_shop.py'}"


class Parcels(simhitch.EventModel):
    """A parcel comes each hour, chooses how long to travel, and is paid that on arrival."""

    agents = None
    count = 3
    number = observed(0, 9)
    hours = control(0, 9)
    delivered = metric()

    def start(self, env, rng):
        for number in range(self.count):
            env.process(self.parcel(env, number))

    def parcel(self, env, number):
        yield env.timeout(number)
        hours = yield self.decide(f"parcel {number}", number=number)
        yield env.timeout(hours)
        self.credit(hours, to=f"parcel {number}")
        self.retire(f"parcel {number}")
        self.delivered += 1


def model(*processes, **attributes):
    """A single-agent model that runs these generator functions of (self, env)."""

    def start(self, env, rng):
        for process in processes:
            env.process(process(self, env))

    fields = {"number": observed(0, 9), "hours": control(0, 9), "start": start}
    return type("Trial", (simhitch.EventModel,), fields | attributes)


def frames(source, hours=(1,) * 9, **options):
    with simhitch.make(source, **options) as simulator:
        told, hours = [simulator.reset([0], [0])], iter(hours)
        while rows := told[-1].deciding().get("agent"):
            told.append(
                simulator.step({"agent": Actions([0], rows.agent, {"hours": [next(hours)]})})
            )
    return told


def rows_of(frame):
    rows = frame.rows["agent"]
    return list(zip(rows.agent, rows.status, rows.reward, rows.observation["number"], strict=True))


def test_a_late_reward_reaches_the_agent_that_earned_it():
    told = frames(Parcels, [5, 0.5, 2])
    assert [rows_of(frame) for frame in told] == [
        [(0, DECIDING, 0, 0)],
        [(1, DECIDING, 0, 1)],
        [(1, TERMINATED, 0.5, 1), (2, DECIDING, 0, 2)],
        [(0, TERMINATED, 5, 0), (2, TERMINATED, 2, 2)],
    ]
    assert [frame.time[0] for frame in told] == [0, 1, 2, 5]
    assert [frame.metrics["delivered"][0] for frame in told] == [0, 0, 1, 3]


def test_a_team_makes_every_decision():
    told = frames(Parcels, [5, 0.5, 2], agents="team")
    assert [row[:3] for frame in told for row in rows_of(frame)] == [
        (0, DECIDING, 0),
        (0, DECIDING, 0),
        (0, DECIDING, 0.5),
        (0, TERMINATED, 7),
    ]
    env = simhitch.to_gymnasium(Parcels, agents="team", normalize=False)
    env.reset(seed=0)
    assert env.step(np.array([0.25]))[1] == 0.25


def test_time_limits_truncate():
    last = frames(Parcels, [5, 5, 5], until=5.5)[-1]
    assert last.time[0] == 5.5
    assert [status for _, status, _, _ in rows_of(last)] == [TERMINATED, TRUNCATED, TRUNCATED]
    told = frames(Parcels, [5, 5, 5], horizon=2)
    assert len(told) == 3
    assert set(told[-1].rows["agent"].status) == {TRUNCATED}


def test_stop_terminates_and_finish_has_the_last_word():
    def process(self, env):
        self.number = 1
        yield self.decide()
        self.stop()
        yield self.decide()

    def finish(self):
        self.number = 2
        self.credit(-4)

    told = frames(model(process, finish=finish, until=9))
    assert [rows_of(frame) for frame in told] == [[(0, DECIDING, 0, 1)], [(0, TERMINATED, -4, 2)]]


def test_an_action_applies_before_other_events_of_its_instant():
    order = []

    def asker(self, env):
        yield env.timeout(1)
        yield self.decide(number=0)
        order.append("action")

    def meddler(self, env):
        yield env.timeout(1)
        order.append("other")

    frames(model(asker, meddler))
    assert order == ["action", "other"]


def test_requests_of_one_event_each_get_their_own_action():
    got = {}

    def waiter(self, env, bell, number):
        yield bell
        self.number = number
        got[number] = yield self.decide()

    def ringer(self, env):
        bell = env.timeout(1)
        yield env.all_of([env.process(waiter(self, env, bell, number)) for number in (3, 4)])

    told = frames(model(ringer), [7, 8])
    assert [rows_of(frame)[0][3] for frame in told[:2]] == [3, 4]
    assert got == {3: 7, 4: 8}


def test_an_agent_that_never_decides_still_counts():
    def process(self, env):
        yield env.timeout(1)
        self.credit(3)

    assert [rows_of(frame) for frame in frames(model(process))] == [[(0, TERMINATED, 3, 4.5)]]


def test_sets_masks_and_several_controls():
    got = []

    def process(self, env):
        given = {"number": 0, "jobs": [{"size": 2}], "allowed": {"door": [False, True]}}
        got.append((yield self.decide(**given)))

    fields = {"jobs": observed(Set({"size": Real()}, most=2)), "door": control(Choice(2))}
    with simhitch.make(model(process, **fields)) as simulator:
        rows = simulator.reset([0], [0]).rows["agent"]
        simulator.step({"agent": Actions([0], [0], {"hours": [2], "door": [1]})})
    assert rows.observation["jobs.size"].tolist() == [[2, 0]]
    assert rows.allowed["door"].tolist() == [[False, True]]
    assert got == [{"hours": 2, "door": 1}]


def test_an_episode_leaves_nothing_on_the_callers_model():
    instance = Parcels(count=1)
    frames(instance)
    assert vars(instance) == {"count": 1}


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda self: self.decide(number=1), r"decide\(\) was not yielded"),
        (lambda self: self.decide(), "'number' is observed, but is neither given"),
        (lambda self: self.decide(numbr=1), "did you mean 'number'"),
        (lambda self: self.decide("saw", number=1), "unknown agent 'saw'"),
        (lambda self: self.credit("saw", 1), "'reward' is 'saw', where a number is due"),
        (lambda self: self.credit(np.nan), "'reward' is nan"),
        (lambda self: (self.retire("agent"), self.credit(1)), "credited after it has left"),
        (
            lambda self: (self.decide(number=1).callbacks.append(id), self.retire("agent")),
            "awaits a decision",
        ),
        (lambda self: 1 / 0, r"ZeroDivisionError.*\(test_events.py, line \d+\) at time 2"),
    ],
)
def test_faults_are_named(act, complaint):
    def inner(self, env):
        yield env.timeout(2)
        act(self)

    def outer(self, env):
        yield env.process(inner(self, env))

    with pytest.raises(simhitch.SimulatorError, match=f"Trial: .*{complaint}.*seed 0"):
        frames(model(outer))


def test_a_model_that_never_asks_is_stopped(monkeypatch):
    def process(self, env):
        while True:
            yield env.timeout(1)

    monkeypatch.setattr(events, "MOST_EVENTS", 100)
    with pytest.raises(simhitch.SimulatorError, match="100 events passed without a decision"):
        frames(model(process))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"until": -1}, "until must be a positive time"),
        ({"agents": "flow"}, "only be set to 'team'"),
        ({"cont": 2}, "did you mean 'count'"),
    ],
)
def test_bad_options_are_refused(options, complaint):
    with pytest.raises(simhitch.InputError, match=complaint):
        simhitch.make(Parcels, **options)


def test_simpy_is_needed_only_to_run():
    code = "import sys, simhitch; simhitch.EventModel; assert 'simpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("source", "options"),
    [(Parcels, {}), (JOB_SHOP, {"until": 40}), (JOB_SHOP, {"until": 40, "agents": "team"})],
)
def test_it_conforms(source, options):
    simhitch.assert_conforms(source, **options)
