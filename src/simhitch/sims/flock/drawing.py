"""Pictures of a flock. A boid's colour is its heading, so a flock that agrees has one colour."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

from simhitch.contract import Array, Picture, Values
from simhitch.sims.flock.rules import SIGHT

_PIXELS = 480
_FINER = 2  # drawn larger and then reduced, for smooth edges
_MOST_FRAMES = 100
_MOST_PATHS = 300
_MOST_ARROWS = 5000
_HUES = 24
_ARROW = np.array([1.0, -0.7 + 0.55j, -0.35, -0.7 - 0.55j])
_COLOURS = (colormaps["hsv"](np.arange(_HUES) / _HUES)[:, :3] * 200).astype(np.uint8)


def snapshot(scene: Values) -> Array:
    """An RGB image that just holds the flock."""
    return np.array(_image(scene, _reach(scene)))


def animation(scenes: Sequence[Values]) -> Picture:
    """The view follows the flock's centre, at one scale throughout."""
    shown = [scenes[index] for index in _evenly(len(scenes), _MOST_FRAMES)]
    reach = max(map(_reach, shown))
    first, *rest = (_image(scene, reach).quantize(64, Image.Quantize.FASTOCTREE) for scene in shown)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=80, loop=0)
    return Picture("The flock in flight, coloured by heading", "image/gif", file.getvalue())


def paths(scenes: Sequence[Values]) -> Picture:
    boids = len(scenes[0]["position"])
    shown = _evenly(boids, _MOST_PATHS)
    tracks = np.stack([scene["position"][shown] for scene in scenes], axis=1)
    colours = _colours(scenes[-1]["velocity"][shown]) / 255
    size = float(np.clip(400 / len(shown), 4, 20))
    figure = Figure(figsize=(6, 6), layout="constrained")
    axes = figure.add_subplot(xlabel="x", ylabel="y")
    axes.add_collection(LineCollection(list(tracks), colors=colours, linewidths=0.6, alpha=0.5))
    (x, y), (last_x, last_y) = tracks[:, 0].T, tracks[:, -1].T
    axes.scatter(x, y, s=size, facecolors="none", edgecolors="grey", label="start")
    axes.scatter(last_x, last_y, s=size, c=colours, label="end", zorder=3)
    axes.set_aspect("equal", adjustable="datalim")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    title = "Paths" if len(shown) == boids else f"Paths of {len(shown)} of the {boids:,} boids"
    return Picture(title, "image/png", file.getvalue())


def _image(scene: Values, reach: float) -> Image.Image:
    """What lies within `reach` of the flock's centre."""
    side = _PIXELS * _FINER
    scale = side / (2 * reach)
    points = _centred(scene) @ [scale, -1j * scale] + side / 2 * (1 + 1j)
    colours = _colours(scene["velocity"])
    if len(points) > _MOST_ARROWS:
        pixels = np.full((_PIXELS, _PIXELS, 3), 255, np.uint8)
        pixels[(points.imag // _FINER).astype(int), (points.real // _FINER).astype(int)] = colours
        return Image.fromarray(pixels)
    headings = scene["velocity"] @ [1, -1j]
    arrows = points[:, None] + (headings / abs(headings))[:, None] * _ARROW * max(scale, 6)
    image = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(image)
    for corners, colour in zip(arrows.view(float).tolist(), colours.tolist(), strict=True):
        pen.polygon(corners, tuple(colour))
    return image.reduce(_FINER)


def _centred(scene: Values) -> Array:
    position = scene["position"].astype(float)
    centred: Array = position - (position.min(axis=0) + position.max(axis=0)) / 2
    return centred


def _reach(scene: Values) -> float:
    return 1.02 * float(np.abs(_centred(scene)).max()) + SIGHT


def _colours(velocity: Array) -> Array:
    turns = np.arctan2(velocity[:, 1], velocity[:, 0]) / (2 * np.pi)
    colours: Array = _COLOURS[np.rint(turns * _HUES).astype(int) % _HUES]
    return colours


def _evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
