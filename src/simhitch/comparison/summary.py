"""A comparison's tables, for the terminal and the report alike."""

import math

import numpy as np

from simhitch.comparison.results import CONFIDENCE, Comparison, Result
from simhitch.terminal import Sheet, sheet_text


def number(value: float) -> str:
    """Four significant digits, with no exponent at everyday sizes."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def returns_sheet(comparison: Comparison) -> Sheet:
    rows = [_cells(result, comparison) for result in comparison.controllers]
    return Sheet(list(rows[0]), [list(row.values()) for row in rows])


def _cells(result: Result, comparison: Comparison) -> dict[str, str]:
    cells = {
        "controller": result.name,
        "median": number(result.median),
        "mean": number(result.mean),
        "worst": number(result.over_finished(np.min, result.returns)),
        "best": number(result.over_finished(np.max, result.returns)),
        "steps": number(result.over_finished(np.mean, result.steps)),
    }
    if result.failures is not None:
        cells["failures"] = f"{result.failures:,}"
    elif comparison.spec.agents is not None:  # agents that pass through all end by themselves
        cells["terminated"] = f"{result.terminated.sum():,}"
    return cells | {"lost": f"{result.lost:,}"}


def metrics_sheet(comparison: Comparison) -> Sheet:
    """A row for each metric, since there are often more of them than controllers."""
    means = [result.metrics for result in comparison.controllers]
    rows = [
        [f"{name} ({unit})" if (unit := getattr(field, "unit", "")) else name]
        + [number(each[name]) for each in means]
        for name, field in comparison.spec.metrics.items()
        if name != "failed"
    ]
    return Sheet(["mean of metric", *(result.name for result in comparison.controllers)], rows)


def differences_sheet(comparison: Comparison) -> Sheet:
    def within(value: float, interval: tuple[float, float]) -> str:
        ends = "" if math.isnan(interval[0]) else f" [{', '.join(map(number, interval))}]"
        return "+" * (value > 0) + number(value) + ends

    rows = [
        [
            each.name,
            each.against,
            within(each.mean, each.mean_interval),
            within(each.median, each.median_interval),
            f"{each.wins:,} of {each.episodes:,}",
            each.verdict,
        ]
        for each in comparison.differences
    ]
    means, medians = (f"{name} [{CONFIDENCE:.0%}]" for name in ("mean", "median"))
    return Sheet(["controller", "against", means, medians, "wins", "on the mean"], rows)


def headline(comparison: Comparison) -> str:
    count = len(comparison.seeds)
    fixed = f"fixed starts of {', '.join(comparison.starts)}"
    starts = fixed if comparison.starts else "the simulator's own starts"
    return f"{count:,} episode{'s' * (count != 1)} each, seed {comparison.seed}, {starts}"


def as_text(comparison: Comparison) -> str:
    sheets = {
        f"Returns on {comparison.spec.name}: {headline(comparison)}": returns_sheet(comparison),
        "Paired differences in return": differences_sheet(comparison),
        "Metrics": metrics_sheet(comparison),
    }
    return "\n\n".join(
        f"{title}\n{sheet_text(each)}" for title, each in sheets.items() if each.rows
    )
