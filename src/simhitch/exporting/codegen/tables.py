"""A guarded policy's numbers, as the constant tables that the templates name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from simhitch.contract import Array, Choice, Column, Role, Set
from simhitch.encoding.codec import leaves, width
from simhitch.policy import Layer, Pid, RolePolicy
from simhitch.policy.flat import are_whole, flat_bounds, places
from simhitch.policy.guard import Guard, reads
from simhitch.policy.pid import Entry

_LARGEST = float(np.finfo(np.float32).max)


class Table(NamedTuple):
    name: str
    kind: Literal["int", "float", "real"]
    """A real is a double, unless the C is built for single precision."""
    values: Any
    meaning: str = ""


class Dense(NamedTuple):
    name: str
    inputs: int
    outputs: int
    activation: str


class Run(NamedTuple):
    """Neighbouring readings that go straight into the network, from its input `at` on."""

    first: int
    length: int
    at: int


class Records(NamedTuple):
    """A Set. It is pooled if it has `layers`, and else has inputs for each of its slots."""

    count_at: int
    members: Sequence[tuple[int, int]]
    """For each field, where its slots begin in the observation, and the length of one."""
    at: int
    record_width: int
    layers: Sequence[Dense]


@dataclass
class Law:
    """A network or a PID, reading from the observation of the policy that is exported."""

    policy: RolePolicy | Pid
    prefix: str
    """Of its tables' names."""
    tables: list[Table] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    sets: list[Records] = field(default_factory=list)
    layers: Sequence[Dense] = ()
    features: int = 0
    """How many of the network's inputs come before those from the memory."""

    @property
    def is_pid(self) -> bool:
        return isinstance(self.policy, Pid)


def guard_tables(guard: Guard) -> Iterator[Table]:
    observed, acted = guard.role.columns, guard.role.action
    for kind, ranges, meaning in (
        ("VALID", guard.ranges.valid, "A reading beyond these is a fault."),
        (
            "FAMILIAR",
            guard.ranges.familiar,
            "A reading beyond these is far from those of training.",
        ),
    ):
        for end, name in enumerate(("LOW", "HIGH")):
            ends = {key: each.bounds[end] for key, each in observed.items()}
            ends |= {leaf: each[end] for leaf, each in ranges.items()}
            yield Table(f"{kind}_{name}", "float", _spread(observed, ends), meaning * (not end))
    yield Table("WHOLE_READING", "int", are_whole(observed), "1 for a whole number.")
    yield Table("READING_CHOICES", "int", _alternatives(observed), "How many, or 0 for a number.")
    slots, counts = {}, {}
    for name, declared in guard.role.observation.items():
        if isinstance(declared, Set):
            for leaf, member in leaves({name: declared}).items():
                slots[leaf] = np.arange(1, declared.most + 1).reshape(-1, *[1] * len(member.shape))
                counts[leaf] = places(observed)[name].start
    yield Table("SLOT", "int", _spread(observed, slots), "Of a Set, counted from 1; or else 0.")
    yield Table("COUNT_AT", "int", _spread(observed, counts), "Where that Set's count is.")

    low, high = np.clip(flat_bounds(acted), -_LARGEST, _LARGEST)
    yield Table("LOWEST_ACTION", "real", low)
    yield Table("HIGHEST_ACTION", "real", high)
    yield Table("WHOLE_ACTION", "int", are_whole(acted), "1 for a whole number.")
    yield Table("ACTION_CHOICES", "int", _alternatives(acted), "How many, or 0 for a number.")
    yield Table("RESTING_ACTION", "real", guard.resting, "Held before there has been any other.")
    assert guard.on_fault
    if (safe := guard.on_fault.safe_action) is not None:
        yield Table(
            "SAFE_ACTION", "real", safe, "Given at a fault. Where it is NaN, the last is held."
        )
    if isinstance(fallback := guard.on_fault.fallback, RolePolicy | Pid):
        needed = _spread(observed, reads(fallback))
        yield Table("FALLBACK_READS", "int", needed, "1 for a reading that the fallback needs.")


def to_law(policy: RolePolicy | Pid, role: Role, prefix: str) -> Law:
    law = Law(policy, prefix)
    if isinstance(policy, Pid):
        tables = list(_pid_tables(policy, role))
    else:
        tables = [*_input_tables(law, policy, role), *_network_tables(law, policy)]
    law.tables = [each._replace(name=prefix + each.name) for each in tables]
    return law


def _input_tables(law: Law, policy: RolePolicy, role: Role) -> Iterator[Table]:
    """Also notes in `law` where each field enters the network."""
    scaling, where = policy.observation_codec.scaling, places(role.columns)
    centers = _spread(role.columns, {name: each.center for name, each in scaling.items()})
    scales = _spread(role.columns, {name: each.scale for name, each in scaling.items()}, 1.0)
    yield Table("CENTER", "real", centers, "The network sees (reading - center) / scale.")
    yield Table("SCALE", "real", scales)
    remembered: list[int] = []
    for name, declared in policy.role.observation.items():
        first, size = where[name].start, width(declared)
        branch = policy.network.branches.get(name, ())
        if isinstance(declared, Set):
            members = [
                (where[leaf].start, math.prod(each.shape))
                for leaf, each in leaves({name: declared}).items()
            ]
            layers = _dense(f"SET_{len(law.sets) + 1}_LAYER", branch)
            yield from _layer_tables(layers, branch)
            law.sets.append(
                Records(first, members, law.features, size // declared.most - 1, layers)
            )
            size = 2 * layers[-1].outputs if layers else size
        elif law.runs and _is_followed(law.runs[-1], first, law.features, role):
            law.runs[-1] = law.runs[-1]._replace(length=where[name].stop - law.runs[-1].first)
        else:
            law.runs.append(Run(first, where[name].stop - first, law.features))
        remembered += [] if branch else range(law.features, law.features + size)
        law.features += size
    yield Table("REMEMBERED", "int", remembered, "The network's inputs that the memory follows.")


def _is_followed(run: Run, first: int, at: int, role: Role) -> bool:
    end = run.first + run.length
    return (
        end == first and run.at + _alternatives(role.columns)[run.first : end].clip(1).sum() == at
    )


def _network_tables(law: Law, policy: RolePolicy) -> Iterator[Table]:
    acted, scaling = policy.role.action, policy.action_codec.scaling
    law.layers = _dense("LAYER", policy.network.layers)
    yield from _layer_tables(law.layers, policy.network.layers)
    centers = _spread(acted, {name: each.center for name, each in scaling.items()})
    yield Table("SCORE_CENTER", "real", centers, "An action is center + scale * score.")
    yield Table("SCORE_SCALE", "real", _spread(acted, {n: e.scale for n, e in scaling.items()}))
    if not (memory := policy.memory):
        return
    moves = {n: np.array(each.rate) * policy.dt for n, each in policy.role.rate_limited.items()}
    yield Table("MOST_MOVE", "real", _spread(acted, moves, math.inf), "Of an action, in one step.")
    yield Table("FIRST_SCORES", "real", memory.first_action, "The last action, at the first step.")
    rates = 1 / np.array(memory.time_constants, np.float32)
    yield Table("LAG_RATE", "float", rates, "1 / time constant, in steps.")
    if memory.errors:
        yield Table(
            "ERROR_WEIGHT", "real", memory.errors.weight, "Tracking errors, from the inputs."
        )
        yield Table("ERROR_BIAS", "real", memory.errors.bias)


def _dense(name: str, layers: Sequence[Layer]) -> list[Dense]:
    return [
        Dense(f"{name}_{number}", each.weight.shape[1], len(each.weight), each.activation)
        for number, each in enumerate(layers, 1)
    ]


def _layer_tables(named: Sequence[Dense], layers: Sequence[Layer]) -> Iterator[Table]:
    for dense, layer in zip(named, layers, strict=True):
        meaning = f"{dense.outputs} rows of {dense.inputs}."
        yield Table(f"{dense.name}_WEIGHT", "float", layer.weight, meaning)
        yield Table(f"{dense.name}_BIAS", "float", layer.bias)


def _pid_tables(pid: Pid, role: Role) -> Iterator[Table]:
    def place(entry: Entry, fields: Mapping[str, Column] = role.columns) -> int:
        return int(places(fields)[entry.field].start + entry.place)

    yield Table("FIXED", "real", _spread(role.action, pid.fixed), "Where no loop moves an action.")
    wiring, setpoints = pid.wiring, [each.setpoint for each in pid.wiring]
    yield Table("MEASURED", "int", [place(w.measured) for w in wiring], "One entry for each loop.")
    yield Table("MANIPULATED", "int", [place(w.manipulated, role.action) for w in wiring])
    at = [place(each) if isinstance(each, Entry) else -1 for each in setpoints]
    yield Table("SETPOINT_AT", "int", at, "In the observation, or -1 for a constant set point.")
    yield Table("SETPOINT", "real", [0 if isinstance(each, Entry) else each for each in setpoints])
    for name in ("gain", "integral_time", "derivative_time", "filter_time", "bias"):
        yield Table(name.upper(), "real", [getattr(each, name) for each in pid.loops])
    yield Table("INITIAL_OUTPUT", "real", [each.initial_output for each in pid.loops])
    yield Table("MOST_MOVE", "real", [each.most_move for each in wiring], "In one step.")
    terms = [(loop, *term) for loop, each in enumerate(wiring) for term in each.feedforward]
    yield Table("FEED_LOOP", "int", [each[0] for each in terms], "One entry for each feed-forward.")
    yield Table("FEED_FROM", "int", [place(each[1]) for each in terms])
    yield Table("FEED_GAIN", "real", [each[2] for each in terms])
    yield Table("FEED_NOMINAL", "real", [each[3] for each in terms])


def _alternatives(fields: Mapping[str, Column]) -> Array:
    counts = {n: e.counts.reshape(e.shape) for n, e in fields.items() if isinstance(e, Choice)}
    return _spread(fields, counts)


def _spread(fields: Mapping[str, Column], values: Mapping[str, Any], default: float = 0) -> Array:
    """An entry for each number of the fields. A Set's slots all get their field's."""
    parts = [
        np.broadcast_to(values.get(name, default), each.shape).ravel()
        for name, each in fields.items()
    ]
    return np.concatenate(parts, dtype=float)
