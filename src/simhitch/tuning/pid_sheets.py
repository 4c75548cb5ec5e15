"""A pid's settings as they are typed into a PLC, and the step tests that they came from."""

import math
from collections.abc import Iterator, Mapping, Sequence

from simhitch.comparison.summary import number, time_unit
from simhitch.contract import Column, Spec
from simhitch.controllers.classical import role_prefix
from simhitch.policy import Pid, PidLoop, Policy
from simhitch.policy.pid import Entry, Wiring
from simhitch.rivals.tuned import Loop
from simhitch.terminal import Sheet

LAW = (
    "output = bias + Kc (e + integral of e / Ti - Td dPV/dt) + feed-forward, where e = SP - PV."
    " The derivative is filtered, and the integral stops at the output's limits."
)


def settings_sheet(spec: Spec, policy: Policy) -> Sheet:
    """A column for each loop."""
    columns = {
        role_prefix(spec, role) + loop.measured: dict(_settings(spec, pid, loop, wiring))
        for role, pid in policy.roles.items()
        if isinstance(pid, Pid)
        for loop, wiring in zip(pid.loops, pid.wiring, strict=True)
    }
    return _by_loop(columns)


def step_test_sheet(spec: Spec, loops: Sequence[Loop]) -> Sheet:
    return _by_loop({each.measured: dict(_model(spec, each)) for each in loops})


def _settings(spec: Spec, pid: Pid, loop: PidLoop, wiring: Wiring) -> Iterator[tuple[str, str]]:
    measured = pid.role.columns[wiring.measured.field]
    action, time = pid.role.action[wiring.manipulated.field], _time(spec)
    per = _ratio(_unit(action), _unit(measured))
    yield "output", loop.manipulated
    yield "action", "reverse (raises a low PV)" if loop.gain > 0 else "direct (lowers a high PV)"
    yield "gain Kc", _with(loop.gain, per)
    spans = _span(measured, wiring.measured) / (wiring.high - wiring.low or math.nan)
    if 0 < spans < 1e30 and loop.gain:
        yield "proportional band", f"{number(100 / abs(loop.gain * spans))}% of the PV's range"
    has_integral = math.isfinite(loop.integral_time)
    yield "integral time Ti", _with(loop.integral_time, time) if has_integral else "off"
    yield "derivative time Td", _with(loop.derivative_time, time) if loop.derivative_time else "off"
    if loop.derivative_time:
        yield "derivative filter", _with(loop.filter_time, time)
    yield "bias", _with(loop.bias, _unit(action))
    for name, (entry, gain, nominal) in zip(loop.feedforward, wiring.feedforward, strict=True):
        unit = _unit(pid.role.columns[entry.field])
        ahead = f"{_with(gain, _ratio(_unit(action), unit))}, from {_with(nominal, unit)}"
        yield f"feed-forward of {name}", ahead
    parallel = loop.gain, loop.gain / loop.integral_time, loop.gain * loop.derivative_time
    yield "parallel form Kp; Ki; Kd", "; ".join(map(number, parallel))
    yield "sample time", _with(spec.dt, time)


def _model(spec: Spec, loop: Loop) -> Iterator[tuple[str, str]]:
    role, prefix, model = spec.roles[loop.role], role_prefix(spec, loop.role), loop.model
    measured = Entry.find(loop.measured.removeprefix(prefix), role.columns, "field").field
    action = Entry.find(loop.manipulated.removeprefix(prefix), role.action, "action").field
    per, time = _ratio(_unit(role.columns[measured]), _unit(role.action[action])), _time(spec)

    def duration(value: float) -> str:
        return _with(value if value > spec.dt / 10 else 0, time, 3)

    yield "input", loop.manipulated
    lags, count = (model.lag, model.second_lag), model.integrators
    rate = f" per {time_unit(spec) or 'step'}" * count
    yield "process gain", _with(model.gain / math.prod(lags[:count]), per, 3) + rate
    for place, name in enumerate(("time constant", "second time constant")):
        yield name, "integrating" if place < count else duration(lags[place])
    yield "dead time", duration(model.dead_time)
    yield "relative gain", number(loop.relative_gain, 3)


def _by_loop(columns: Mapping[str, Mapping[str, str]]) -> Sheet:
    names = [name for each in sorted(columns.values(), key=len, reverse=True) for name in each]
    rows = [[n, *(each.get(n, "-") for each in columns.values())] for n in dict.fromkeys(names)]
    return Sheet(["loop on", *columns], rows)


def _with(value: float, unit: str, digits: int = 5) -> str:
    text = f"{value:.{digits}g}" if abs(value) < 1e4 else number(value)
    return f"{text} {unit}".strip()


def _unit(field: Column) -> str:
    return getattr(field, "unit", "")


def _ratio(above: str, below: str) -> str:
    if not below:
        return above
    return "/".join(f"({u})" if {"/", " "} & {*u} else u for u in (above or "1", below))


def _span(field: Column, entry: Entry) -> float:
    low, high = (entry.of(each, field.shape) for each in field.bounds)
    return high - low


def _time(spec: Spec) -> str:
    return time_unit(spec) or "steps"
