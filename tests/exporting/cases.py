"""Policies that between them use all that exported code can do, and a script to try them on."""

from typing import NamedTuple

import numpy as np

from simhitch import Choice, Integer, Real, Set
from simhitch.contract import Role, SampleTime
from simhitch.policy import Pid, PidLoop, Policy
from simhitch.policy.flat import flat_bounds, flatten, places, unflatten
from tests.random_policies import random_policy
from tests.strategies import values_of

SECOND = SampleTime(1.0)
TANK = Role(
    {
        "level": Real(0, 20, unit="cm", setpoint="target"),
        "target": Real(0, 20, unit="cm"),
        "flow": Real(-0.1, 0.1, shape=(2,), unit="m3/s"),
        "T": Real(273, 373, unit="K", setpoint=300),
        "spare": Real(),
    },
    {
        "valve": Real(0.1, 9, unit="V", rate=2),
        "heat": Real(0, 5e8, shape=(2,), unit="W"),
        "fans": Integer(0, 9),
        "mode": Choice(3, first=1),
    },
)
SEEN = {"level": (np.array(8.0), np.array(12.0))}
TRICKY = Role(
    {
        "*/": Real(-1, 1, unit="*/ ??/"),
        "cars": Set({"gap": Real(0, 90, shape=(2,)), "lane": Choice(3, first=-1)}, most=3),
        "class": Choice([2, 3]),
        "température": Real(0, 99, unit="°C"),
        "TEMPERATURE": Integer(-5, 5, unit="<&\"'>"),
        "status": Real(0, 1, unit="\\u002a/ \\"),
        "size\n/*\u202e😀": Real(0, 1, shape=(2, 2)),
    },
    {
        "class": Choice([3, 2], first=4),
        "]]>": Real(-1e-6, 1e-6),
        "%s{}": Choice(2, names=("off", "*/ on")),
    },
)


def tank_pid():
    loops = [
        PidLoop("level", "valve", 0.3, 4, 20, 2, 1, {"flow[1]": -5}, initial_output=3),
        PidLoop("T", "fans", -0.05, 3, 15),
    ]
    fixed = {"valve": 0, "heat": [1e8, 2e8], "fans": 0, "mode": 2}
    return Pid(TANK, fixed, loops, {"flow[1]": 0.02}, SECOND)


def only(role_policy):
    return Policy({"agent": role_policy}, {"simulator": "*/ a test ??/"})


def cases():
    """By name: a policy, and what a fault does."""
    tank = {"sample_time": SECOND, "seen": SEEN}
    few = Role({"T": TANK.observation["T"], "level": Real(0, 20, unit="cm")}, TANK.action)
    return {
        "Held": (only(random_policy(TANK, memory=True, **tank)), "hold"),
        "Safe": (only(random_policy(TRICKY)), {"]]>": 5e-7, "%s{}": "off"}),
        "Slots": (only(random_policy(TRICKY, True, pooled=False, activation="silu")), "hold"),
        "Pooled": (only(random_policy(TRICKY, True, activation="elu")), {"class": 5}),
        "Backed": (only(random_policy(TANK, **tank)), only(tank_pid())),
        "Loops": (only(tank_pid()), only(random_policy(few, memory=True, sample_time=SECOND))),
    }


class Step(NamedTuple):
    call: str
    """"reset", "applied", "take_over" or "", before the step."""
    given: np.ndarray
    readings: np.ndarray
    allowed: np.ndarray


def script(policy, steps=180):
    """Two whole episodes in which the readings wander, and then one full of mishaps."""
    rng, role = np.random.default_rng(1), policy.role
    drawn = flatten(role.columns, values_of(role.observation, steps, seed=2))
    low, high = flat_bounds(role.columns)
    is_real = flatten(
        role.columns, {n: np.full(f.shape, isinstance(f, Real)) for n, f in role.columns.items()}
    )[0].astype(bool)
    is_bounded = is_real & np.isfinite(high)
    drawn[:, is_bounded] = rng.uniform(low[is_bounded], high[is_bounded], (steps, is_bounded.sum()))
    for step in range(1, steps):
        drawn[step, is_real] += 0.8 * (drawn[step - 1] - drawn[step])[is_real]
    counts = np.array(policy.action_codec.counts)
    allowed = rng.random((steps, counts.sum())) < 0.7
    allowed[:, np.cumsum(counts) - 1] = True
    given = rng.uniform(*flat_bounds(role.action), (steps, len(flat_bounds(role.action)[0])))
    calls = ["reset" if step % (steps // 3) == 0 else "" for step in range(steps)]

    first = 2 * steps // 3
    counted = [places(role.columns)[n].start for n, f in role.observation.items() if type(f) is Set]
    sensors = [each for each in range(len(low)) if each not in counted]
    for step in range(first, steps):
        if step == first or rng.random() < 0.5:
            at = rng.choice(sensors)
            bad = [
                np.nan,
                np.inf,
                low[at] - 0.01,
                high[at] + 0.01,
                low[at],
                high[at],
                low[at] + 0.5,
            ]
            drawn[step, at] = np.nan if step == first else rng.choice(bad)
    drawn[first + 30, counted], drawn[first + 31, counted] = 0, 1
    allowed[first + 9, : counts[0]] = False
    calls[first + 20], calls[first + 50] = "take_over", "take_over"
    calls[first + 40 : first + 45] = ["applied"] * 5
    given[first + 42, 0] = np.nan
    return [
        Step(*each)
        for each in zip(calls, np.float32(given), np.float32(drawn), allowed, strict=True)
    ]


def by_name(role, readings):
    values = {name: each[0] for name, each in unflatten(role.columns, readings[None]).items()}
    return {
        name: [
            {member: values[f"{name}.{member}"][slot] for member in field.fields}
            for slot in range(int(values[name]))
        ]
        if isinstance(field, Set)
        else values[name]
        for name, field in role.observation.items()
    }


def in_python(policy, steps):
    """Each step's status and flat action, through the public interface."""
    role, statuses, actions = policy.of(None).role, [], []
    for call, given, readings, allowed in steps:
        if call:
            getattr(policy, call)(*([] if call == "reset" else [given]))
        actions.append(np.asarray(policy(by_name(role, readings), allowed=allowed)))
        statuses.append(policy.status)
    return statuses, np.array(actions)


def assert_agrees(role, due, got):
    low, high = flat_bounds(role.action)
    assert list(got[0]) == due[0]
    assert (np.abs(got[1] - due[1]) / (high - low)).max() <= 1e-4
