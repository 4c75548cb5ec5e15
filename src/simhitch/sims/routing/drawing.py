"""Draws the network with its load and its drops."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from simhitch.contract import Array, Picture, Values
from simhitch.sims.routing.inputs.network import Network

_HEAT = ListedColormap(colormaps["YlGnBu"](np.linspace(0.15, 1, 256)))
_IDLE = "#d4d4d4"
_REASONS = {
    "TTL ran out": "#CC79A7",
    "no such neighbour": "#999999",
    "link full": "#E69F00",
    "node full": "#D55E00",
}
_MOST_NAMED = 25
_MOST_BARS = 12
_LONGEST_LABEL = 18


class Drawing:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._places = _layout(network)
        self._titles = [
            f"{node.name} {node.label[:_LONGEST_LABEL]}".strip() for node in network.nodes
        ]

    def snapshot(self, scene: Values) -> Array:
        """An RGB image of the load at one moment."""
        figure = Figure(figsize=(7.2, 4.8), layout="constrained")
        axes = figure.add_subplot(title=f"Load at {scene['time']:,.1f} ms")
        self._map(axes, scene["node_load"], scene["link_load"], scene["drops"])
        with _any_script():
            (canvas := FigureCanvasAgg(figure)).draw()  # type: ignore[no-untyped-call]
        return np.array(canvas.buffer_rgba())[..., :3]  # type: ignore[no-untyped-call]

    def summary(self, scene: Values) -> Picture:
        """The mean load, and the drops, from the start of the episode."""
        figure = Figure(figsize=(11, 5), layout="constrained")
        left, right = figure.subplots(ncols=2, width_ratios=(3, 1))
        time = float(scene["time"]) or 1.0
        left.set_title(f"Mean load over {scene['time']:,.0f} ms")
        self._map(left, scene["node_work"] / time, scene["link_work"] / time, scene["drops"])
        self._bars(right, scene["drops"])
        file = io.BytesIO()
        with _any_script():
            figure.savefig(file, format="png")
        return Picture("The network, with its load and drops", "image/png", file.getvalue())

    def _map(self, axes: Axes, node_load: Array, link_load: Array, drops: Array) -> None:
        network, places = self._network, self._places
        size = float(np.clip(2500 / len(places), 8, 200))
        capacity = np.array([link.capacity for link in network.links])
        axes.add_collection(
            LineCollection(
                [places[list(link.ends)] for link in network.links],
                colors=_colours(link_load, capacity),
                linewidths=0.8 + size**0.5 / 4 * capacity / (capacity.max(initial=0) or 1),
                zorder=1,
            )
        )
        dropped = drops.sum(axis=1)
        halo = np.where(dropped, 2 * size + 1200 * dropped / max(dropped.max(), 20), 0)
        x, y = places.T
        axes.scatter(x, y, s=halo, c="#D55E00", alpha=0.3, linewidths=0)
        colours = _colours(node_load, np.array([node.capacity for node in network.nodes]))
        ends = {"^": network.ingress, "s": network.egress}
        others = sorted({*range(len(places))} - {*network.ingress, *network.egress})
        for marker, nodes in {"o": others, **ends}.items():
            area = size if marker == "o" else max(size, 70)
            axes.scatter(
                x[nodes], y[nodes], area, colours[nodes], marker=marker, edgecolors="#333", lw=0.6
            )
        named = (
            range(len(places)) if len(places) <= _MOST_NAMED else network.ingress + network.egress
        )
        for node in named[:_MOST_NAMED]:
            axes.annotate(
                self._titles[node],
                places[node],
                (0, 10),
                textcoords="offset points",
                ha="center",
                fontsize=8,
                parse_math=False,
                bbox={"color": "white", "alpha": 0.7, "pad": 0.5},
            )
        axes.margins(0.1)
        axes.set_aspect("equal", adjustable="datalim")
        axes.set_axis_off()
        _explain(axes)

    def _bars(self, axes: Axes, drops: Array) -> None:
        totals = drops.sum(axis=1)
        worst = np.argsort(-totals, kind="stable")[: min(_MOST_BARS, np.count_nonzero(totals))]
        starts = drops[worst].cumsum(axis=1) - drops[worst]
        for reason, (name, colour) in enumerate(_REASONS.items()):
            if total := drops[:, reason].sum():
                bars = range(len(worst)), drops[worst, reason], 0.7, starts[:, reason]
                axes.barh(*bars, color=colour, label=f"{name} ({total:,})")
        axes.set_yticks(range(len(worst)), [self._titles[n] for n in worst], parse_math=False)
        axes.set(title=f"Dropped flows: {totals.sum():,}", ylim=(_MOST_BARS + 2, -0.6))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        if len(worst):
            axes.legend(loc="lower right", frameon=False, fontsize=9)


def _colours(load: Array, capacity: Array) -> Array:
    used = load / np.where(capacity > 0, capacity, 1)
    return np.where(used[:, None] > 1e-9, _HEAT(used), to_rgba(_IDLE))


def _explain(axes: Axes) -> None:
    keys = [
        Line2D([], [], marker=marker, ls="", ms=9, mfc=face, mec=edge, label=label)
        for label, marker, face, edge in (
            ("ingress", "^", "white", "#333"),
            ("egress", "s", "white", "#333"),
            ("unused", "o", _IDLE, "#333"),
            ("drops", "o", ("#D55E00", 0.3), "none"),
        )
    ]
    axes.legend(handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=4, frameon=False)
    axes.figure.colorbar(
        ScalarMappable(Normalize(0, 1), _HEAT),
        ax=axes,
        location="left",
        shrink=0.7,
        format=PercentFormatter(1),
        label="capacity in use",
    )


def _layout(network: Network) -> Array:
    """As on a map. A node with no coordinates settles among its neighbours; if most have none,
    the links alone decide.
    """
    known = {n: node.coordinates for n, node in enumerate(network.nodes) if node.coordinates}
    count = len(network.nodes)
    if len(set(known.values())) <= count / 2:
        steps = int(np.clip(30_000 / count, 5, 200))
        spread = nx.spring_layout(network.graph, weight=None, seed=0, iterations=steps)
        return np.array([spread[node] for node in range(count)])
    latitude, longitude = np.array(list(known.values())).T
    places = np.zeros((count, 2))
    places[list(known)] = np.column_stack(
        [longitude * np.cos(np.radians(latitude.mean())), latitude]
    )
    free = [node for node in range(count) if node not in known]
    places[free] = places[list(known)].mean(axis=0)
    nudges = np.random.default_rng(0).normal(0, 0.03, (count, 2)) * places.std(axis=0).max()
    for node in free * 20:
        places[node] = places[[node, *network.graph[node]]].mean(axis=0)
    places[free] += nudges[free]
    return places


@contextmanager
def _any_script() -> Iterator[None]:
    """A label that the font lacks is no cause for warnings: the node's name stands beside it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield
