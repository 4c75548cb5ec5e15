"""Fills the report's page with tables and charts."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jinja2
import numpy as np

from simhitch.comparison import charts, summary
from simhitch.comparison.comparison import Comparison
from simhitch.comparison.episode_chart import constants, episode_chart
from simhitch.comparison.section import Section
from simhitch.comparison.sweep_chart import sweep_chart
from simhitch.comparison.traces import Channel, channels
from simhitch.contract import Array, Choice, Real, Reference, Role, Values, take
from simhitch.files.strict_json import plain
from simhitch.terminal import Sheet

_MOST_CHARTS = 60  # of one role's observations, and as many of its actions
_MOST_LISTED = 20  # episodes that went wrong


class Panel(NamedTuple):
    title: str
    note: str
    image: str
    """A data URL. Inside an image, nothing that a user named or drew can act on the page."""


def report_page(
    comparison: Comparison,
    curve: tuple[Array, Array] | None,
    facts: Mapping[str, str],
    lines: Sequence[str],
    sections: Sequence[Section],
) -> str:
    results, sweep = comparison.contenders, comparison.sweep
    colours = {result.name: charts.colour(index) for index, result in enumerate(results)}
    names, shades = list(colours), list(colours.values())
    returns = [result.returns[result.finished] for result in results]
    steps = [result.steps[result.finished] for result in results]
    learning = lengths = None
    if curve is not None and len(curve[0]):
        learning = _url(charts.svg(charts.learning_curve, *curve, size=(charts.WIDE, 2.8)))
    if len(np.unique(np.concatenate(steps))) > 1:
        lengths = _url(charts.svg(charts.still_running, shades, steps, size=(charts.WIDE, 2)))
    size = charts.WIDE, 0.7 + 0.45 * len(names)
    return _render(
        "report.html",
        sections,
        name=comparison.spec.name,
        headline=summary.headline(comparison),
        options=plain(comparison.options),
        lines=lines,
        notes=[each for each in summary.notes(comparison) if each not in lines],
        facts=facts,
        colours=colours,
        returns=summary.returns_sheet(comparison),
        differences=summary.differences_sheet(comparison),
        limits=summary.limits_sheet(comparison),
        loops=summary.loops_sheet(comparison),
        loop_notes=summary.loop_notes(comparison),
        metrics=summary.metrics_sheet(comparison),
        troubles=_troubles(comparison),
        lost=sum(result.lost for result in comparison.controllers),
        learning=learning,
        distributions=_url(charts.svg(charts.distributions, shades, names, returns, size=size)),
        lengths=lengths,
        episodes=list(_episodes(comparison, colours)),
        sweep=sweep
        and {
            "episodes": sweep.episodes,
            "lines": summary.sweep_in_words(sweep),
            "image": _url(sweep_chart(sweep, colours)),
            "sheet": summary.sweep_sheet(sweep),
        },
        pictures={
            name: [Panel(each.title, "", _url(each.data, each.media_type)) for each in pictures]
            for name, pictures in comparison.illustrate().items()
            if pictures
        },
        roles={role: dict(_groups(comparison, role, colours)) for role in comparison.spec.roles},
    )


def plain_page(name: str, headline: str, notes: Sequence[str], sections: Sequence[Section]) -> str:
    """A page in the report's style, for a job that compares nothing."""
    header = {"name": name, "headline": headline, "notes": notes}
    return _render("page.html", sections, **header, options={}, lines=(), colours={})


def _render(template: str, sections: Sequence[Section], **values: object) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    drawn = [
        (each, [Panel(title, "", _url(charts.svg(draw))) for title, draw in each.figures.items()])
        for each in sections
    ]
    return pages.get_template(template).render(sections=drawn, **values)


def _url(image: bytes, media_type: str = "image/svg+xml") -> str:
    return f"data:{media_type};base64,{base64.b64encode(image).decode()}"


def _episodes(comparison: Comparison, colours: Mapping[str, str]) -> Iterator[Panel]:
    """The chosen episodes; and the median and the worst, of a source with loops or limits."""
    spec, results = comparison.spec, comparison.contenders
    titles = {number: f"Episode {number}" for number in comparison.chosen_episodes}
    if spec.limits or any(role.loops for role in spec.roles.values()):
        for kind, number in comparison.notable_episodes.items():
            titles.setdefault(number, f"Episode {number}")
            titles[number] += f", the {kind} for {results[0].name}"
    for number, title in titles.items():
        rows = {result.name: comparison.rows_of(result, number) for result in results}
        returns = ", ".join(f"{r.name} {summary.number(r.returns[number])}" for r in results)
        for role in spec.roles:
            tables = {name: _first_agent(each[role]) for name, each in rows.items() if role in each}
            if tables:
                drawn = constants(spec, role, tables)
                whose = [f"the first agent of {role}"] * (spec.agent_count != 1)
                note = [*whose, f"returns: {returns}", *drawn, f"seed {comparison.seeds[number]}"]
                yield Panel(
                    title, "; ".join(note), _url(episode_chart(spec, role, tables, colours))
                )


def _first_agent(rows: Values) -> Values:
    return take(rows, rows["agent"] == rows["agent"][0])


def _groups(
    comparison: Comparison, role: str, colours: Mapping[str, str]
) -> Iterator[tuple[str, list[Panel]]]:
    """A role's charts over time, under their headings."""
    traces = [result.traces[role] for result in comparison.contenders]
    if not any(traces):
        return
    clock = "time" if any(each and np.ptp(each["time"]) for each in traces) else "step"
    label = summary.with_unit(clock, summary.time_unit(comparison.spec))
    declared = comparison.spec.roles[role]
    moving = _moving_with_setpoints(declared)
    numbered = [
        (at, each) for at, each in enumerate(channels(declared)) if each.column not in moving
    ]
    for title, groups in (
        ("Observations", ["observation"]),
        ("Actions and reward", ["action", "reward"]),
    ):
        chosen = [(place, each) for place, each in numbered if each.group in groups]
        if len(chosen) > _MOST_CHARTS:
            title += f" ({_MOST_CHARTS} of {len(chosen)})"
            chosen = chosen[: _MOST_CHARTS - 1] + chosen[-1:]
        if chosen:
            yield (
                title,
                [
                    _panel(each, colours, [_series(t, clock, place) for t in traces], label)
                    for place, each in chosen
                ],
            )


def _moving_with_setpoints(role: Role) -> set[str]:
    """A band across episodes whose set points differ would say nothing of these columns."""
    return {
        f"observation.{each}"
        for name, loop in role.loops.items()
        if isinstance(loop.setpoint, str)
        for each in (name, Reference.parse(loop.setpoint, role.columns).name)
    }


def _series(trace: Values, clock: str, channel: int) -> charts.Series:
    if not trace or not (known := np.isfinite(trace["values"][:, channel])).any():
        return None
    return trace[clock][known], trace["values"][known, channel]


def _panel(
    channel: Channel, colours: Mapping[str, str], series: list[charts.Series], clock: str
) -> Panel:
    shown, shades = channel.field, list(colours.values())
    if channel.group == "reward":
        image = charts.svg(charts.rewards, shades, series, clock)
        return Panel("reward", "mean for a step", _url(image))
    if isinstance(shown, Choice) and shown.counts[0] <= charts.MOST_ALTERNATIVES:
        image = charts.svg(charts.choices, shown, list(colours), series, clock)
        return Panel(channel.title, "share of each alternative", _url(image))
    if not isinstance(shown, Real):
        shown = Real(*shown.bounds)
    image = charts.svg(charts.over_time, shades, shown, series, clock)
    return Panel(channel.title, _note(shown), _url(image))


def _note(field: Real) -> str:
    """The bounds, unit and set point in words."""
    low, high = (summary.number(float(each)) if abs(each) < 1e30 else "" for each in field.bounds)
    limits = (
        f"{low} to {high}" if low and high else f"from {low}" if low else high and f"up to {high}"
    )
    note = f"{limits} {field.unit}".strip()
    if field.setpoint is None:
        return note
    return f"{note}, set point {summary.number(float(np.asarray(field.setpoint)))}".lstrip(", ")


def _troubles(comparison: Comparison) -> Sheet:
    """Each controller's first episodes that went wrong, with what it takes to run them again."""
    starts = {name: each for name, each in comparison.starts.items() if each.ndim == 1}
    shown, rows = {each.name for each in comparison.contenders}, []
    for result in comparison.controllers:
        troubles = result.troubles if result.name in shown else {"lost": ~result.finished}
        for episode in np.flatnonzero(np.any(list(troubles.values()), axis=0))[:_MOST_LISTED]:
            rows.append(
                [
                    result.name,
                    str(episode),
                    ", ".join(what for what, which in troubles.items() if which[episode]),
                    f"{result.steps[episode]:,}",
                    summary.number(result.returns[episode]),
                    str(comparison.seeds[episode]),
                    *(summary.number(each[episode]) for each in starts.values()),
                ]
            )
    headings = ["controller", "episode", "outcome", "steps", "return", "seed", *starts]
    return Sheet(headings, rows)
