"""The HTML report: one file, with no scripts and nothing to fetch."""

import base64
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from simhitch.comparison import summary
from simhitch.comparison.results import Comparison
from simhitch.comparison.traces import Channel, channels
from simhitch.contract import Array, Choice, Real, Values
from simhitch.files.atomic import PathLike, replacing
from simhitch.files.strict_json import plain
from simhitch.terminal import Sheet

_MOST_CHARTS = 60  # of one role's observations, and as many of its actions
_MOST_LISTED = 20  # episodes that went wrong
_WIDE = 10.5  # inches


class Panel(NamedTuple):
    title: str
    note: str
    image: str
    """A data URL. Inside an image, nothing that a user named or drew can act on the page."""


def write_report(
    comparison: Comparison,
    path: PathLike,
    *,
    curve: tuple[Array, Array] | None = None,
    facts: Mapping[str, str] | None = None,
) -> None:
    """`curve` is a training run's steps and mean returns; `facts` is a small table about it."""
    import jinja2

    from simhitch.comparison import charts

    results = comparison.controllers
    names = [result.name for result in results]
    returns = [result.returns[result.finished] for result in results]
    steps = [result.steps[result.finished] for result in results]
    learning = lengths = None
    if curve is not None and len(curve[0]):
        learning = _url(charts.svg(charts.learning_curve, *curve, size=(_WIDE, 2.8)))
    if len(np.unique(np.concatenate(steps))) > 1:
        lengths = _url(charts.svg(charts.still_running, steps, size=(_WIDE, 2)))
    size = _WIDE, 0.7 + 0.45 * len(names)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("report.html").render(
        name=comparison.spec.name,
        headline=summary.headline(comparison),
        options=plain(comparison.options),
        facts=facts or {},
        colours={name: charts.colour(index) for index, name in enumerate(names)},
        returns=summary.returns_sheet(comparison),
        differences=summary.differences_sheet(comparison),
        metrics=summary.metrics_sheet(comparison),
        troubles=_troubles(comparison),
        lost=sum(result.lost for result in results),
        learning=learning,
        distributions=_url(charts.svg(charts.distributions, names, returns, size=size)),
        lengths=lengths,
        pictures={
            name: [Panel(each.title, "", _url(each.data, each.media_type)) for each in pictures]
            for name, pictures in comparison.illustrate().items()
            if pictures
        },
        roles={role: dict(_groups(comparison, role)) for role in comparison.spec.roles},
    )
    with replacing(Path(path)) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _url(image: bytes, media_type: str = "image/svg+xml") -> str:
    return f"data:{media_type};base64,{base64.b64encode(image).decode()}"


def _groups(comparison: Comparison, role: str) -> Iterator[tuple[str, list[Panel]]]:
    """A role's charts over time, under their headings."""
    traces = [result.traces[role] for result in comparison.controllers]
    if not any(traces):
        return
    clock = "time" if any(each and np.ptp(each["time"]) for each in traces) else "step"
    numbered = list(enumerate(channels(comparison.spec.roles[role])))
    names = [result.name for result in comparison.controllers]
    for title, groups in (
        ("Observations", ["observation"]),
        ("Actions and reward", ["action", "reward"]),
    ):
        chosen = [(place, each) for place, each in numbered if each.group in groups]
        if len(chosen) > _MOST_CHARTS:
            title += f" ({_MOST_CHARTS} of {len(chosen)})"
            chosen = chosen[: _MOST_CHARTS - 1] + chosen[-1:]
        yield (
            title,
            [
                _panel(each, names, [_series(t, clock, place) for t in traces], clock)
                for place, each in chosen
            ],
        )


def _series(trace: Values, clock: str, channel: int) -> tuple[Array, Array] | None:
    if not trace or not (known := np.isfinite(trace["values"][:, channel])).any():
        return None
    return trace[clock][known], trace["values"][known, channel]


def _panel(
    channel: Channel, names: list[str], series: list[tuple[Array, Array] | None], clock: str
) -> Panel:
    from simhitch.comparison import charts

    field = channel.field
    if channel.group == "reward":
        return Panel("reward", "mean for a step", _url(charts.svg(charts.rewards, series, clock)))
    if isinstance(field, Choice) and field.counts[0] <= charts.MOST_ALTERNATIVES:
        image = charts.svg(charts.choices, field, names, series, clock)
        return Panel(channel.title, "share of each alternative", _url(image))
    if not isinstance(field, Real):
        field = Real(*field.bounds)
    return Panel(
        channel.title, _note(field), _url(charts.svg(charts.over_time, field, series, clock))
    )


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
    """Each controller's first failed or lost episodes, with what it takes to run them again."""
    starts = {name: each for name, each in comparison.starts.items() if each.ndim == 1}
    rows = []
    for result in comparison.controllers:
        failed = result.episode_metrics.get("failed", np.zeros(1)) > 0
        for episode in np.flatnonzero(failed | ~result.finished)[:_MOST_LISTED]:
            rows.append(
                [
                    result.name,
                    str(episode),
                    "failed" if result.finished[episode] else "lost",
                    f"{result.steps[episode]:,}",
                    summary.number(result.returns[episode]),
                    str(comparison.seeds[episode]),
                    *(summary.number(each[episode]) for each in starts.values()),
                ]
            )
    headings = ["controller", "episode", "outcome", "steps", "return", "seed", *starts]
    return Sheet(headings, rows)
