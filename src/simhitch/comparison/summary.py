"""A comparison's tables, for the terminal and the report alike."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from simhitch.comparison.results import Crossings, Difference, PairedResults, Result
from simhitch.comparison.statistics import CONFIDENCE, Estimate, Interval
from simhitch.comparison.sweep import HOLDS, Sweep
from simhitch.comparison.trajectories import entries
from simhitch.contract import Choice, Column, Limit, Reference, Spec
from simhitch.controllers.classical import role_prefix
from simhitch.terminal import Sheet, sheet_text

_MEAN = f"mean [{CONFIDENCE:.0%}]"
_TOO_FEW = "Where there are too few episodes to tell better from worse, run more with --episodes."
_UNSETTLED = "A step that never settled counts with all the time that it had, and is marked by >."
_ENDED_EARLY = "An episode that ended early counts only until then, which flatters IAE and travel."


def number(value: float, digits: int = 4) -> str:
    """With no exponent at everyday sizes."""
    if math.isnan(value):
        return "-"
    rounded = float(f"{value:.{digits}g}")
    return f"{value:,.0f}" if 1000 <= abs(rounded) < 1e12 else f"{rounded + 0.0:g}"


def within(value: float, interval: Interval, digits: int = 4) -> str:
    ends = ", ".join(number(each, digits) for each in interval)
    return number(value, digits) + ("" if math.isnan(interval[0]) else f" [{ends}]")


def signed(value: float, interval: Interval) -> str:
    return "+" * bool(value > 0) + within(value, interval)


def percent(share: float) -> str:
    return number(100 * share, 3) + "%" * (not math.isnan(share))


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def time_unit(spec: Spec) -> str:
    return spec.sample_time.unit if spec.sample_time else ""


def limited_field(spec: Spec, limit: Limit) -> Column:
    fields = {**spec.uncertain, **spec.hidden}
    for role in spec.roles.values():
        fields = {**role.action, **fields, **role.columns}
    return Reference.parse(limit.of, fields).field(fields)


def limit_in_words(spec: Spec, limit: Limit) -> str:
    low = f"{number(limit.low)} <= " if math.isfinite(limit.low) else ""
    high = f" <= {number(limit.high)}" if math.isfinite(limit.high) else ""
    return f"{low}{limit.of}{high} {getattr(limited_field(spec, limit), 'unit', '')}".strip()


def returns_sheet(results: PairedResults) -> Sheet:
    rows = [_cells(result, results) for result in results.controllers]
    return Sheet(list(rows[0]), [list(row.values()) for row in rows])


def _cells(result: Result, results: PairedResults) -> dict[str, str]:
    returns = Estimate.of(result.returns)
    cells = {
        "controller": result.name,
        "median": number(returns.median),
        _MEAN: within(returns.mean, returns.interval),
        "worst": number(returns.least),
        "best": number(returns.greatest),
        "steps": number(result.over_finished(np.mean, result.steps)),
    }
    if results.contenders[0].mean > 0:
        cells["reward/step"] = number(-result.cost_per_step)
    else:
        cells["cost/step"] = number(result.cost_per_step)
    if result.failures is not None:
        cells["failures"] = f"{result.failures:,}"
    elif results.spec.agents is not None:  # agents that pass through all end by themselves
        cells["terminated"] = f"{result.terminated.sum():,}"
    return cells | {"lost": f"{result.lost:,}"}


def _shown_differences(results: PairedResults) -> list[Difference]:
    names = {each.name for each in results.contenders}
    among = [each for each in results.differences if {each.name, each.against} <= names]
    return among or results.differences


def _lacks_episodes(difference: Difference) -> bool:
    return difference.too_few and difference.verdict != "identical"


def differences_sheet(results: PairedResults) -> Sheet:
    rows = [
        [
            each.name,
            each.against,
            signed(each.mean, each.mean_interval),
            signed(each.median, each.median_interval),
            f"{each.wins:,} of {each.episodes:,}",
            "too few episodes" if _lacks_episodes(each) else each.verdict,
        ]
        for each in _shown_differences(results)
    ]
    medians = f"median [{CONFIDENCE:.0%}]"
    return Sheet(["controller", "against", _MEAN, medians, "wins", "on the mean"], rows)


def limits_sheet(results: PairedResults) -> Sheet:
    rows = []
    for name, limit in results.spec.limits.items():
        label = f"{name}: {limit_in_words(results.spec, limit)}"
        unit = getattr(limited_field(results.spec, limit), "unit", "")
        each_one = {r.name: r.limits[name] for r in results.contenders if name in r.limits}
        rows += _grouped(label, {n: _limit_cells(each, unit) for n, each in each_one.items()})
    rate = f"rate [{CONFIDENCE:.0%}]"
    return Sheet(["limit", "controller", "crossed in", rate, "allowed", "worst", ""], rows)


def _limit_cells(crossings: Crossings, unit: str) -> list[str]:
    low, high = map(percent, crossings.interval)
    side = "beyond" if crossings.worst > 0 else "within"
    return [
        f"{crossings.count:,} of {crossings.episodes:,}",
        f"{percent(crossings.rate)} [{low}, {high}]",
        percent(crossings.limit.chance),
        " ".join(filter(None, [number(abs(crossings.worst), 3), unit, side])),
        crossings.verdict,
    ]


def loops_sheet(results: PairedResults) -> Sheet:
    spec, shown, rows = results.spec, results.contenders, []
    for entry, field in _entries(spec, "loops"):
        unit, clock = getattr(field, "unit", ""), time_unit(spec)
        loops = {each.name: each.loops[entry] for each in shown if entry in each.loops}
        for figure, title, scale in (
            ("iae", with_unit("IAE", unit and f"{unit} {clock or 'x time'}"), 1),
            ("overshoot", "overshoot (%)", 100),
            ("settling_time", with_unit("settling time", clock), 1),
            ("offset", with_unit("offset", unit), 1),
        ):
            cells = {
                name: _figure_cells(
                    loop.figures[figure], scale, loop.unsettled * (figure == "settling_time")
                )
                for name, loop in loops.items()
            }
            if any(each[0] != "-" for each in cells.values()):
                rows += _grouped(f"{entry}: {title}", cells)
    for entry, field in _entries(spec, "action"):
        title = "switches" if isinstance(field, Choice) else with_unit("travel", field.unit)
        travel = {r.name: _figure_cells(r.travel[entry]) for r in shown if entry in r.travel}
        rows += _grouped(f"{entry}: {title}", travel)
    return Sheet(["figure", "controller", _MEAN, "median", "worst"], rows)


def _entries(spec: Spec, group: str) -> Iterator[tuple[str, Column]]:
    for role, declared in spec.roles.items():
        for name, field in getattr(declared, group).items():
            for entry, _ in entries(role_prefix(spec, role) + name, np.empty((0, *field.shape))):
                yield entry, field


def _figure_cells(figure: Estimate, scale: float = 1, unsettled: float = 0) -> list[str]:
    low, high = figure.interval
    mean = within(scale * figure.mean, (scale * low, scale * high), 3)
    median, worst = number(scale * figure.median, 3), number(scale * figure.greatest, 3)
    if not unsettled > 0:
        return [mean, median, worst]
    median = "> " * (unsettled >= 0.5) + median
    return [f"> {mean}", median, f"> {worst} ({percent(unsettled)} never)"]


def _grouped(label: str, cells: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """A row for each controller, of which only the first has the label."""
    return [["" if at else label, name, *cells[name]] for at, name in enumerate(cells)]


def metrics_sheet(results: PairedResults) -> Sheet:
    """Least and greatest both, since only its author knows which is a metric's worst."""
    rows = []
    for name, field in results.spec.metrics.items():
        figures = {r.name: Estimate.of(r.episode_metrics[name]) for r in results.contenders}
        cells = {
            controller: [
                within(each.mean, each.interval),
                *map(number, (each.median, each.least, each.greatest)),
            ]
            for controller, each in figures.items()
        }
        if name != "failed":
            rows += _grouped(with_unit(name, getattr(field, "unit", "")), cells)
    return Sheet(["metric", "controller", _MEAN, "median", "least", "greatest"], rows)


def sweep_sheet(sweep: Sweep) -> Sheet:
    """Each controller's mean return at each point, and why it stops working there, if it does."""
    columns = [
        [
            number(result.mean) + ("" if (why := point.outcome(result)) == HOLDS else f" ({why})")
            for point, result in pairs
        ]
        for pairs in sweep.contenders.values()
    ]
    rows = [
        [*map(number, point.at.values()), *cells]
        for point, *cells in zip(sweep.points, *columns, strict=True)
    ]
    return Sheet([*(axis.label for axis in sweep.axes), *sweep.contenders], rows)


def sweep_in_words(sweep: Sweep) -> list[str]:
    lines = []
    for name, pairs in sweep.contenders.items():
        outcomes = [point.outcome(result) for point, result in pairs]
        if len(sweep.axes) > 1:
            commonest = sorted(dict.fromkeys(outcomes), key=outcomes.count, reverse=True)
            counts = [f"{why} at {outcomes.count(why)}" for why in commonest]
            line = f"{name} {', '.join(counts)} of {len(outcomes)} points."
        else:
            (axis,) = sweep.axes
            runs = itertools.groupby(zip(outcomes, axis.values, strict=True), lambda each: each[0])
            spans = [f"{why} {_span([value for _, value in run])}" for why, run in runs]
            line = f"Along {axis.label}, {name} {', '.join(spans)}."
        errors = [point.errors[name] for point, _ in pairs if name in point.errors]
        lines.append(line + "".join(f" The first error: {each}" for each in errors[:1]))
    return lines


def _span(values: Sequence[float]) -> str:
    first, last = number(values[0]), number(values[-1])
    return f"at {first}" if len(values) == 1 else f"from {first} to {last}"


def headline(results: PairedResults) -> str:
    count = len(results.seeds)
    fixed = f"fixed starts of {', '.join(results.starts)}"
    starts = fixed if results.starts else "the simulator's own starts"
    return f"{count:,} episode{'s' * (count != 1)} each, seed {results.seed}, {starts}"


def notes(results: PairedResults) -> list[str]:
    too_few = any(map(_lacks_episodes, _shown_differences(results)))
    return [*results.notes, *[_TOO_FEW] * too_few]


def loop_notes(results: PairedResults) -> list[str]:
    measured = [each for each in results.contenders if each.loops]
    unsettled = any(loop.unsettled > 0 for each in measured for loop in each.loops.values())
    lengths = {length for each in measured for length in each.steps[each.finished]}
    ended_early = len(lengths) > 1 and any(each.terminated.any() for each in measured)
    return [_UNSETTLED] * unsettled + [_ENDED_EARLY] * ended_early


def as_text(results: PairedResults, sweep: Sweep | None) -> str:
    sheets = {
        f"Returns on {results.spec.name}: {headline(results)}": returns_sheet(results),
        "Paired differences in return": differences_sheet(results),
        "Limits": limits_sheet(results),
        "Loops": loops_sheet(results),
        "Metrics": metrics_sheet(results),
    }
    if sweep:
        sheets["Mean return over the sweep"] = sweep_sheet(sweep)
    parts = [f"{title}\n{sheet_text(each)}" for title, each in sheets.items() if each.rows]
    remarks = [f"Note: {each}" for each in [*loop_notes(results), *notes(results)]]
    last = "\n".join([*(sweep_in_words(sweep) if sweep else ()), *remarks])
    return "\n\n".join(filter(None, [*parts, last]))
