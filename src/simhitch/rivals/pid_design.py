"""Designs a pid as an engineer would: step tests, pairing, a tuning rule and feed-forward."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simhitch.contract import InputError, Spec
from simhitch.controllers.basic import finite_range
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import (
    FILTER_SHARE,
    action_fields,
    checked_pairs,
    inputs,
    measurements,
    role_prefix,
)
from simhitch.optimizing.contest import Contest
from simhitch.optimizing.parameters import Parameter, Tunable
from simhitch.optimizing.scorer import Scorer
from simhitch.rivals.constant import action_parameters
from simhitch.rivals.pairing import pairings, relative_gains
from simhitch.rivals.process_model import ProcessModel
from simhitch.rivals.step_tests import record, run_step_tests, usable
from simhitch.rivals.tuned import Loop

_SLOWNESS = (1, 0.3, 3, 9, 27, 100)  # SIMC's own choice first
_REACH = 20  # the factor by which fine-tuning may change a gain or an integral time
_MOST_DISTURBANCES = 3  # for each loop
_LOGGED_EPISODES = 12


@dataclass(frozen=True)
class Design:
    tunable: Tunable
    """Its arguments are the start of fine-tuning."""
    loops: Sequence[Loop]
    by_rule: ControllerCall


def design_pid(scorer: Scorer, given: Mapping[str, Any], around: Mapping[str, Any]) -> Design:
    """`given` arguments of `pid` are held. `around` is the operating point, as `constant` takes it.

    It spends about a quarter of what the scorer can afford.
    """
    spec, held = scorer.spec, {name: each for name, each in given.items() if name != "pairs"}
    structures = None
    with scorer.spending(0.15):
        structures = _structures(scorer, checked_pairs(spec, given.get("pairs")), around)
    if structures is None:
        raise InputError("the budget ran out in the step tests; give it more steps or minutes")
    ruled = [
        (loops, _by_rule(spec, loops, around, slowness, with_derivative) | held)
        for slowness in _SLOWNESS
        for loops in structures
        for with_derivative in (False, True)
    ]
    ruled = list({str(arguments): (loops, arguments) for loops, arguments in ruled}.values())
    loops, arguments = ruled[_best(scorer, [each for _, each in ruled], 0.12)]
    by_rule, reach = ControllerCall("pid", arguments), dict[tuple[str, int], float]()
    with scorer.spending(0.08):
        choices, reach = _with_feedforward(scorer, loops, arguments)
        choices = [each | held for each in choices]
        arguments = choices[_best(scorer, choices, 1)]
    if any(arguments["derivative_time"] if "derivative_time" not in held else ()):
        filters = [FILTER_SHARE * each for each in arguments["derivative_time"]]
        arguments = arguments | {"filter_time": filters} | held
    parameters = [p for p in _parameters(spec, loops, arguments, reach) if p.path[0] not in held]
    return Design(Tunable("pid", arguments, parameters), loops, by_rule)


def _structures(
    scorer: Scorer, pairs: Mapping[str, str], around: Mapping[str, Any]
) -> list[list[Loop]]:
    """Sets of loops that are worth trying, the most promising first."""
    roles = [name for name, role in scorer.spec.roles.items() if role.loops]
    by_role = [list(_structures_of(scorer, role, pairs, around)) for role in roles]
    most = max(map(len, by_role))
    found = [[x for each in by_role for x in each[min(n, len(each) - 1)]] for n in range(most)]
    if not found[0]:
        names = ", ".join(name for role in roles for name in measurements(scorer.spec, role))
        raise InputError(f"in step tests no action moved {names}, so a pid cannot control it")
    return found


def _structures_of(
    scorer: Scorer, role: str, pairs: Mapping[str, str], around: Mapping[str, Any]
) -> Iterator[list[Loop]]:
    tests, measured = run_step_tests(scorer, role, around), list(measurements(scorer.spec, role))
    gains, stepped = relative_gains(tests, measured), list(tests.sizes)
    disturbances = [n for n in tests.spreads if n not in measured and tests.is_disturbance(n)]

    def loop(name: str, manipulated: str) -> Loop:
        if manipulated not in stepped or not tests.responses[manipulated][name][1:].any():
            raise InputError(f"in a step test {manipulated} did not move {name}; pair it otherwise")
        response = tests.responses[manipulated][name]
        response = usable(response) if len(usable(response)) > 1 else response
        model = ProcessModel.fit(response, scorer.spec.dt)
        gain = float(gains[measured.index(name), stepped.index(manipulated)])
        return Loop(role, name, manipulated, model, gain, disturbances)

    for pairing in pairings(gains, measured, stepped, pairs):
        yield list(itertools.starmap(loop, pairing.items()))


def _by_rule(
    spec: Spec,
    loops: Sequence[Loop],
    around: Mapping[str, Any],
    slowness: float,
    with_derivative: bool,
) -> dict[str, Any]:
    rules = [
        # A second lag of less than a step is not worth a derivative.
        each.model.simc(slowness, with_derivative and each.model.second_lag > spec.dt)
        for each in loops
    ]
    arguments: dict[str, Any] = {"pairs": {each.measured: each.manipulated for each in loops}}
    for name in rules[0]._fields:
        arguments[name] = [_short(getattr(each, name)) for each in rules]
    arguments["bias"], fields = [], action_fields(spec)
    for each in loops:
        name, place = _action_of(spec, each)
        arguments["bias"].append(np.broadcast_to(around[name], fields[name].shape).item(place))
    taken = [name for name, _ in (_action_of(spec, each) for each in loops)]
    fixed = {n: v for n, v in around.items() if taken.count(n) < fields[n].bounds[0].size}
    return arguments | ({"fixed": fixed} if fixed else {})


def _with_feedforward(
    scorer: Scorer, loops: Sequence[Loop], arguments: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], dict[tuple[str, int], float]]:
    """What feedback ends up doing about a measured disturbance is a first guess at its gain.

    Gives arguments with several shares of that guess, and how large each gain may become.
    """
    episodes = scorer.fresh(int(np.clip(scorer.affordable / 3, 1, _LOGGED_EPISODES)))
    roles, call = dict.fromkeys(each.role for each in loops), ControllerCall("pid", arguments)
    logs = {role: record(scorer, call, role, episodes) for role in roles}
    guesses, reach, nominal, biases = {}, {}, {}, list(arguments["bias"])
    for number, loop in enumerate(loops):
        observed, applied = logs[loop.role]
        known = np.isfinite(applied[loop.manipulated])
        if not (output := applied[loop.manipulated][known]).size:
            continue
        biases[number] = _short(output.mean(), output.std())
        seen = {n: observed[n][known] for n in loop.disturbances if np.ptp(observed[n][known])}
        if not seen or not np.ptp(output):
            continue
        scaled = np.transpose([(each - each.mean()) / each.std() for each in seen.values()])
        effects = np.linalg.lstsq(scaled, output - output.mean(), rcond=0.05)[0]
        for place in np.argsort(-np.abs(effects))[:_MOST_DISTURBANCES]:
            name, values = list(seen.items())[place]
            guesses[name, number] = effects[place] / values.std()
            reach[name, number] = _short(3 * output.std() / values.std())
            nominal[name] = _short(values.mean(), values.std())

    def with_share(share: float) -> dict[str, Any]:
        gains = {
            name: [_short(share * guesses.get((name, at), 0)) for at in range(len(loops))]
            for name in nominal
        }
        return {**arguments, **({"feedforward": gains, "nominal": nominal} if gains else {})}

    rebiased = [
        with_share(share) | {"bias": biases} for share in ((0, 0.5, 1) if guesses else (0,))
    ]
    return [with_share(0), *rebiased], reach


def _parameters(
    spec: Spec,
    loops: Sequence[Loop],
    arguments: Mapping[str, Any],
    reach: Mapping[tuple[str, int], float],
) -> Iterator[Parameter]:
    fields, actions = action_fields(spec), [_action_of(spec, each) for each in loops]

    def setting(name: str, number: int) -> float:
        return float(np.broadcast_to(arguments[name], len(loops))[number])

    for number, (loop, (action, place)) in enumerate(zip(loops, actions, strict=True)):
        for name in ("gain", "integral_time"):
            ends = sorted(_short(setting(name, number) * by) for by in (1 / _REACH, _REACH))
            yield Parameter((name, number), ends[0], ends[1], "logarithmic")
        lags = min(loop.model.second_lag, loop.model.duration) + loop.model.dead_time + spec.dt
        longest = _short(max(8 * setting("derivative_time", number), min(2 * lags, 100 * spec.dt)))
        for name in filter(arguments.__contains__, ("derivative_time", "filter_time")):
            yield Parameter((name, number), 0, longest, "finer near 0", can_widen=False)
        low, high = (float(end.flat[place]) for end in finite_range(action, fields[action]))
        low, high = min(low, setting("bias", number)), max(high, setting("bias", number))
        yield Parameter(("bias", number), low, high, can_widen=False)
    for (name, number), most in reach.items():
        if "feedforward" in arguments:
            yield Parameter(("feedforward", name, number), -most, most)
    for name in arguments.get("fixed", ()):
        taken = [place for action, place in actions if action == name]
        for each in action_parameters(("fixed", name), fields[name], taken):
            yield replace(each, can_widen=False)


def _best(scorer: Scorer, choices: Sequence[Mapping[str, Any]], share: float) -> int:
    best = 0
    with scorer.spending(share):
        (best,) = Contest(scorer).race([ControllerCall("pid", each) for each in choices])
    return best


def _action_of(spec: Spec, loop: Loop) -> tuple[str, int]:
    """Its field, as `constant` names it, and its place in that."""
    entry = inputs(spec, loop.role)[loop.manipulated]
    return role_prefix(spec, loop.role) + entry.field, entry.place


def _short(value: float, spread: float = 0) -> float:
    """To three digits of its own size, or of a spread if that is smaller."""
    size = min(abs(value), spread or np.inf)
    return (
        round(float(value), 2 - int(np.floor(np.log10(size))))
        if 0 < size < np.inf
        else float(value)
    )
