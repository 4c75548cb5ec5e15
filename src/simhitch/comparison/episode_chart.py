"""One episode under every controller: measurements above, inputs below, on one axis of time."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simhitch.comparison import charts
from simhitch.comparison.summary import number, time_unit, with_unit
from simhitch.comparison.trajectories import entries
from simhitch.contract import Array, Choice, Column, Reference, Spec, Values

_MOST_PANELS = 8  # of each kind
_TALL, _SHORT = 1.55, 0.8  # inches
_MOST_READINGS = 600
_MOST_CONSTANTS = 16


@dataclass
class _Panel:
    """One number over time. Each list has an entry for each controller."""

    title: str
    field: Column
    values: Sequence[Array]
    readings: Sequence[Array] = ()
    setpoints: Sequence[Array] = ()
    limits: dict[float, str] = dataclasses.field(default_factory=dict)
    is_input: bool = False
    bounds: Sequence[float] = ()

    @property
    def is_main(self) -> bool:
        return bool(self.setpoints or self.limits)

    @property
    def is_constant(self) -> bool:
        return all((each == self.values[0][0]).all() for each in self.values)

    def is_needless(self, times: Sequence[Array]) -> bool:
        """A constant is given in words, and a clock is the axis."""
        is_other = not (self.is_main or self.is_input)
        return is_other and (self.is_constant or _equal(self.values, times))


def episode_chart(
    spec: Spec, role: str, tables: Mapping[str, Values], colours: Mapping[str, str]
) -> bytes:
    """`tables` has one agent's rows under each controller."""
    times = [table["time"] for table in tables.values()]
    found = _panels(spec, role, list(tables.values()))
    panels = _chosen([each for each in found if not each.is_needless(times)])
    heights = [_TALL if each.is_main else 1.0 if each.is_input else _SHORT for each in panels]

    def draw(figure: Figure) -> None:
        rows = charts.stacked_axes(figure, heights)
        for axes, panel in zip(rows, panels, strict=True):
            _draw(axes, panel, times, [colours[name] for name in tables])
            axes.set_xlim(min(each[0] for each in times), max(each[-1] for each in times))
        counts_steps = all(np.array_equal(each, np.arange(len(each))) for each in times)
        clock = "step" if counts_steps and not spec.sample_time else "time"
        rows[-1].set_xlabel(with_unit(clock, time_unit(spec)))
        keys: list[charts.Key] = [(name, {"color": colours[name]}) for name in tables]
        if any(each.setpoints for each in panels):
            keys.append(("set point", charts.SETPOINT))
        if any(each.readings for each in panels):
            keys.append(("sensor", {**_READING, "color": charts.INK, "ms": 4}))
        if any(each.limits for each in panels):
            keys.append(("limit", charts.LIMIT))
        charts.legend_above(figure, keys)

    return charts.figure_svg(draw, (charts.WIDE, charts.stacked_height(heights)))


def constants(spec: Spec, role: str, tables: Mapping[str, Values]) -> list[str]:
    """What stayed the same throughout, such as the uncertain parameters."""
    panels = _panels(spec, role, list(tables.values()))
    found = [each for each in panels if each.is_constant and not (each.is_main or each.is_input)]
    return [
        f"{each.title} = {number(float(each.values[0][0]))}" for each in found[:_MOST_CONSTANTS]
    ]


def _panels(spec: Spec, role: str, tables: Sequence[Values]) -> Iterator[_Panel]:
    declared = spec.roles[role]

    def of(column: str, place: int) -> list[Array]:
        if column not in tables[0]:
            return []
        return [each[column].reshape(len(each["time"]), -1)[:, place] for each in tables]

    hidden = {**spec.uncertain, **spec.hidden}
    groups = {"observation": declared.columns, "hidden": hidden, "action": declared.action}
    for group, fields in groups.items():
        for name, field in fields.items():
            if (column := f"{group}.{name}") not in tables[0]:
                continue
            limits = _limits_on(spec, name, field)
            for place, (entry, _) in enumerate(entries(name, tables[0][column])):
                title = with_unit(entry, getattr(field, "unit", ""))
                panel = _Panel(title, field, of(column, place), limits=limits.get(place, {}))
                if group == "observation":
                    panel.setpoints = of(f"setpoint.{name}", place)
                    if true := of(f"true.{name}", place):
                        panel.readings, panel.values = panel.values, true
                elif group == "action":
                    panel.is_input = True
                    panel.bounds = [float(each.flat[place]) for each in field.bounds]
                yield panel


def _limits_on(spec: Spec, name: str, field: Column) -> dict[int, dict[float, str]]:
    """For each entry of a field, the levels at which it is limited, and the limits' names."""
    found: dict[int, dict[float, str]] = {}
    for label, limit in spec.limits.items():
        if (limited := Reference.parse(limit.of, [name])).name == name:
            levels = {each: label for each in (limit.low, limit.high) if np.isfinite(each)}
            for place in limited.elements(field.shape).flat:
                found.setdefault(int(place), {}).update(levels)
    return found


def _chosen(panels: Sequence[_Panel]) -> list[_Panel]:
    """Loops and limits, inputs, and other states. A set point or a state is drawn only once."""
    states: list[_Panel] = []
    for panel in sorted(panels, key=lambda each: (not each.setpoints, not each.limits)):
        if panel.is_input or sum(not each.is_main for each in states) == _MOST_PANELS:
            continue
        same = [each for each in states if _equal(each.values, panel.values)]
        if same and not panel.setpoints and np.ptp(panel.values[0]):
            same[0].limits = same[0].limits | panel.limits
        elif panel.is_main or not any(_equal(each.setpoints, panel.values) for each in states):
            states.append(panel)
    inputs = [each for each in panels if each.is_input][:_MOST_PANELS]
    states = states[: 2 * _MOST_PANELS]
    above = sum(each.is_main for each in states) or len(states)
    return states[:above] + inputs + states[above:]


def _equal(these: Sequence[Array], those: Sequence[Array]) -> bool:
    return len(these) == len(those) and all(map(np.array_equal, these, those))


def _is_shared(series: Sequence[Array]) -> bool:
    """Whether no controller made a difference to it, as to a disturbance."""
    longest = max(series, key=len)
    return all(np.array_equal(each, longest[: len(each)]) for each in series)


_READING: dict[str, Any] = {"marker": ".", "ls": "", "ms": 3.5, "mew": 0, "alpha": 0.45}


def _draw(axes: Axes, panel: _Panel, times: Sequence[Array], colours: Sequence[str]) -> None:
    longest = int(np.argmax([len(each) for each in times]))
    outside = len(times) > 1 and not (panel.is_input or panel.is_main) and _is_shared(panel.values)
    held = panel.is_input or isinstance(panel.field, Choice)
    for at in [longest] if outside else reversed(range(len(times))):  # the first lies on top
        time, values, colour = times[at], panel.values[at], charts.INK if outside else colours[at]
        values = _held_to_the_end(values) if panel.is_input else values
        style = "steps-post" if held or _is_stepwise(values) else "default"
        axes.plot(time, values, color=colour, lw=1.4, drawstyle=style, zorder=3)
        if panel.is_main and time[-1] < max(each[-1] for each in times):  # it ended early
            axes.plot(time[-1], values[-1], "x", color=colour, mew=1.8, zorder=3)
        if panel.readings:
            some = slice(None, None, 1 + len(time) // _MOST_READINGS)
            axes.plot(time[some], panel.readings[at][some], color=colour, **_READING)
    if panel.setpoints:
        shared = _is_shared(panel.setpoints)
        for at in [longest] if shared else range(len(times)):
            line: dict[str, Any] = charts.SETPOINT | ({} if shared else {"color": colours[at]})
            setpoint, style = panel.setpoints[at], "default"
            if _is_stepwise(setpoint):
                setpoint, style = _held_to_the_end(setpoint), "steps-post"
            axes.plot(times[at], setpoint, drawstyle=style, zorder=4, **line)
    charts.near_bounds(axes, panel.bounds)
    for level, name in panel.limits.items():
        axes.axhline(level, **charts.LIMIT)
        text, place = f"{charts.short(name, 40)}: {number(level)}", axes.get_yaxis_transform()
        axes.text(0.995, level, text, transform=place, ha="right", va="bottom", color=charts.RED)
    axes.margins(y=0.08)
    charts.name_panel(axes, panel.title)
    if isinstance(panel.field, Choice) and 0 < len(panel.field.names) <= 4:
        first = int(panel.field.bounds[0].flat[0])
        names = [charts.short(each, 9) for each in panel.field.names]
        axes.set_yticks(first + np.arange(len(names)), names)
    else:
        whole = not np.issubdtype(panel.field.dtype, np.floating)
        ticks = MaxNLocator(7 if panel.is_main else 3, steps=[1, 2, 5, 10], integer=whole)
        axes.yaxis.set_major_locator(ticks)


def _held_to_the_end(values: Array) -> Array:
    """What the final row asks for never takes effect."""
    return np.append(values[:-1], values[-2]) if len(values) > 1 else values


def _is_stepwise(values: Array) -> bool:
    moves = values[1:] != values[:-1]
    return not (moves[1:] & moves[:-1]).any()
