"""The style of all charts, and those that sum up many episodes. Each is an SVG image."""

import io
import itertools
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from simhitch.contract import Array, Choice, Real

# Okabe and Ito's colours, which most colour-blind readers can tell apart, and two more.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a51a3", "#7f5539"
INK, _FAINT, RED = "#39434f", "#e6e9ed", "#b3261e"
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b5bcc5",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "axes.grid": True,
    "axes.titley": 1,  # which spares measuring everything to place a title
    "axes.labelcolor": INK,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "grid.color": _FAINT,
    "svg.fonttype": "none",  # text stays text, in any script that the browser knows
    "svg.hashsalt": "simhitch",
    "text.parse_math": False,
    "text.usetex": False,
    "xtick.color": INK,
    "ytick.color": INK,
}
SETPOINT: dict[str, Any] = {"color": "black", "ls": (0, (4, 2)), "lw": 1.1}
LIMIT: dict[str, Any] = {"color": RED, "ls": "-.", "lw": 1.2}
WIDE = 10.5  # inches, as are the margins
_LEFT, _RIGHT, _BELOW, _BETWEEN, _LEGEND = 0.72, 0.14, 0.44, 0.32, 0.3
_BINS = 120
_MOST_DOTS = 400
MOST_ALTERNATIVES = 10

Series = tuple[Array, Array] | None
"""One controller's times and values, if it has any."""
Key = tuple[str, Mapping[str, Any]]
"""In a legend: a label, and the style of its line."""


def colour(controller: int) -> str:
    return _COLOURS[controller % len(_COLOURS)]


def svg(draw: Callable[..., object], *data: Any, size: tuple[float, float] = (4.2, 2.5)) -> bytes:
    """The image of `draw(axes, *data)`."""

    def fill(figure: Figure) -> None:
        draw(_add_axes(figure, _BELOW, size[1] - _BELOW - 0.18), *data)

    return figure_svg(fill, size)


def figure_svg(draw: Callable[[Figure], None], size: tuple[float, float]) -> bytes:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw it
        draw(figure := Figure(size))
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return image.getvalue()


def stacked_height(heights: Sequence[float]) -> float:
    return _LEGEND + sum(heights) + _BETWEEN * len(heights) + _BELOW


def stacked_axes(figure: Figure, heights: Sequence[float]) -> list[Axes]:
    """Panels from top to bottom, of which only the last has numbers along it."""
    bottoms = stacked_height(heights) - _LEGEND - np.cumsum(np.add(heights, _BETWEEN))
    rows = [_add_axes(figure, *each) for each in zip(bottoms, heights, strict=True)]
    for axes in rows[:-1]:
        axes.tick_params(bottom=False, labelbottom=False)
    return rows


def _add_axes(figure: Figure, bottom: float, height: float) -> Axes:
    across, up = figure.get_size_inches()
    axes = figure.add_axes(
        (_LEFT / across, bottom / up, 1 - (_LEFT + _RIGHT) / across, height / up)
    )
    # At fixed places, since measuring the ticks to place the labels takes a third of the time.
    axes.xaxis.set_label_coords(0.5, -0.26 / height)
    axes.yaxis.set_label_coords(-0.56 / (across - _LEFT - _RIGHT), 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(int(across) + 1, steps=[1, 2, 5, 10]))
    return axes


def name_panel(axes: Axes, title: str) -> None:
    axes.text(0, 1.02, short(title, 90), transform=axes.transAxes, va="bottom", weight="bold")


def legend_above(figure: Figure, keys: Sequence[Key], place: Any = "upper right") -> None:
    lines = [Line2D([], [], **style) for _, style in keys]
    labels = [short(label, max(12, 120 // len(keys))) for label, _ in keys]
    figure.legend(lines, labels, loc=place, ncols=len(keys), frameon=False, columnspacing=1.4)


def near_bounds(axes: Axes, bounds: Iterable[float]) -> None:
    """Marks the bounds that are in reach. A distant one would flatten the curves."""
    bottom, top = axes.dataLim.intervaly
    for bound in bounds:
        if abs(bound - (bottom + top) / 2) <= top - bottom:
            axes.axhline(bound, color=INK, ls=":", lw=1)


def learning_curve(axes: Axes, steps: Array, returns: Array) -> None:
    axes.plot(steps, returns, color=colour(0), marker="o" if len(steps) < 3 else "")
    axes.set(xlabel="steps of training", ylabel="mean return")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def distributions(
    axes: Axes, colours: Sequence[str], names: Sequence[str], returns: Sequence[Array]
) -> None:
    """A dot for each episode, the middle half as a bar, and the median as a stroke."""
    for row, each in enumerate(returns):
        if len(each):
            dots = np.sort(each)[
                np.linspace(0, len(each) - 1, min(len(each), _MOST_DOTS), dtype=int)
            ]
            jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(dots))
            axes.plot(dots, row + jitter, "o", color=colours[row], alpha=0.45, ms=4, mew=0)
            low, median, high = np.quantile(each, [0.25, 0.5, 0.75])
            axes.barh(row, high - low, 0.56, low, color=colours[row], alpha=0.15)
            axes.vlines(median, row - 0.32, row + 0.32, color=INK, lw=2, zorder=3)
    axes.use_sticky_edges = False
    axes.set(xlabel="return", ylim=(len(names) - 0.5, -0.5))
    _label_rows(axes, names, 1.9)
    if spread_out(axes, "x", np.concatenate(returns)):
        axes.set_xlabel("return (logarithmic scale)")


def rewards(axes: Axes, colours: Sequence[str], series: Sequence[Series], clock: str) -> None:
    """Each controller's mean, since the median of a rare reward is always zero."""
    drawn = [np.zeros(0)]
    for index, each in enumerate(series):
        if each is not None:
            times, groups = _binned(*each)
            drawn.append(np.array([group.mean() for group in groups]))
            _line(axes, index, colours[index], times, drawn[-1])
    axes.margins(x=0.01)
    axes.set_xlabel(clock)
    if spread_out(axes, "y", np.concatenate(drawn)):
        axes.set_ylabel("logarithmic scale")


def over_time(
    axes: Axes, colours: Sequence[str], field: Real, series: Sequence[Series], clock: str
) -> None:
    """Each controller's median, in a band from the 10th to the 90th percentile."""
    for index, each in enumerate(series):
        if each is not None:
            times, groups = _binned(*each)
            low, median, high = _quantiles(groups, (0.1, 0.5, 0.9))
            axes.fill_between(times, low, high, color=colours[index], alpha=0.15, lw=0)
            _line(axes, index, colours[index], times, median)
    if field.setpoint is not None:
        axes.axhline(float(np.asarray(field.setpoint)), zorder=4, **SETPOINT)
    near_bounds(axes, map(float, field.bounds))
    axes.margins(x=0.01)
    axes.set(xlabel=clock, ylabel=field.unit)
    axes.yaxis.set_major_locator(MaxNLocator(5))


def choices(
    axes: Axes, field: Choice, names: Sequence[str], series: Sequence[Series], clock: str
) -> None:
    """A strip for each controller, divided by how often each alternative comes up."""
    first, count = int(field.bounds[0]), int(field.counts[0])
    labels = field.names or [str(first + place) for place in range(count)]
    colours = mpl.colormaps["Set3"](np.array([4, 5, 6, 3, 2, 0, 11, 9, 7, 8])[:count])
    for row, each in enumerate(series):
        if each is not None:
            times, groups = _binned(*each, bins=_BINS // 3)
            shares = [np.bincount(g.astype(int) - first, minlength=count) / len(g) for g in groups]
            tops = row + 0.42 - 0.84 * np.cumsum([np.zeros(len(times)), *np.transpose(shares)], 0)
            if len(times) == 1:
                times, tops = times + np.array([-0.5, 0.5]), tops.repeat(2, axis=1)
            for shade, (lower, upper) in zip(colours, itertools.pairwise(tops), strict=True):
                axes.fill_between(times, lower, upper, color=shade, lw=0, step="mid")
    swatches = [Patch(color=shade) for shade in colours]
    columns = min(count, max(1, 36 // (max(map(len, map(short, labels))) + 4)))
    lines = -(-count // columns)
    axes.set(xlabel=clock, ylim=(len(names) - 0.5, -0.5))
    axes.margins(x=0)
    _label_rows(axes, names, 1.15, above=0.17 * lines - 0.05)
    axes.legend(
        swatches,
        map(short, labels),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        borderaxespad=0,
        borderpad=0,
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1,
        labelspacing=0.3,
    )


def still_running(axes: Axes, colours: Sequence[str], steps: Sequence[Array]) -> None:
    """The share of episodes that last beyond each length."""
    for index, each in enumerate(steps):
        if len(each):
            lengths = np.unique(np.quantile(each, np.linspace(0, 1, 200), method="nearest"))
            beyond = 100 - 100 * np.searchsorted(np.sort(each), lengths, "right") / len(each)
            axes.step([0, *lengths], [100, *beyond], where="post", color=colours[index], lw=1.6)
    axes.set(xlabel="steps", ylabel="%", ylim=(-3, 103))


def _line(axes: Axes, controller: int, colour: str, times: Array, values: Array) -> None:
    """The first controller is the one of most interest, so it lies on top."""
    marker, height = "o" if len(times) < 4 else "", 3 - controller / 100
    axes.plot(times, values, color=colour, lw=1.6, marker=marker, ms=4, zorder=height)


def spread_out(axes: Axes, which: Literal["x", "y"], values: Array) -> bool:
    """Makes an axis logarithmic if a few crashes would squeeze all the rest into a point."""
    sizes = np.abs(values[values != 0])
    if not len(sizes) or sizes.max() < 30 * (small := np.quantile(sizes, 0.25)):
        return False
    linear = 10 ** np.floor(np.log10(max(small, sizes.max() / 1e4)))
    (axes.set_xscale if which == "x" else axes.set_yscale)("symlog", linthresh=linear)
    (axes.xaxis if which == "x" else axes.yaxis).set_major_formatter("{x:g}")
    axes.autoscale(axis=which)
    return True


def _label_rows(axes: Axes, names: Sequence[str], inches: float, above: float = 0) -> None:
    """Names the rows at the left, and makes room for them."""
    axes.set_yticks(range(len(names)), [short(name, int(inches * 13)) for name in names])
    axes.tick_params(axis="y", length=0)
    axes.grid(False, axis="y")
    box = axes.get_position()
    width, height = np.divide(axes.figure.bbox.size, axes.figure.dpi)
    left = min(inches, 0.25 + 0.085 * max(map(len, names))) / width
    axes.set_position((left, box.y0, box.x1 - left, box.height - above / height))


def short(name: str, most: int = 16) -> str:
    """Shortened in the middle, since file names often differ only at one end."""
    name = "".join(each if each.isprintable() else " " for each in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _binned(times: Array, values: Array, bins: int = _BINS) -> tuple[Array, list[Array]]:
    """The values at each moment, or in each of `bins` periods if there are more moments."""
    order = np.argsort(times, kind="stable")
    times, values = times[order], values[order]
    firsts = np.flatnonzero(np.diff(times, prepend=-np.inf))
    if len(firsts) > bins:
        edges = np.linspace(times[0], times[-1], bins, endpoint=False)
        firsts = np.unique(np.searchsorted(times, edges))
    middles = np.add.reduceat(times, firsts) / np.diff(firsts, append=len(times))
    return middles, np.split(values, firsts[1:])


def _quantiles(groups: Sequence[Array], levels: Sequence[float]) -> Array:
    shares = np.asarray(levels)
    return np.transpose(
        [
            np.interp(shares * (len(each) - 1), np.arange(len(each)), np.sort(each))
            for each in groups
        ]
    )
