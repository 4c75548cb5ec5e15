"""What `fit` says of a twin: in the terminal, and as a page."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from simhitch.comparison import Section
from simhitch.comparison.summary import number, percent, time_unit, with_unit
from simhitch.contract import Array, Choice, Column
from simhitch.encoding.codec import spans, width
from simhitch.files.atomic import replacing
from simhitch.fitting.validation import Validation
from simhitch.terminal import Sheet, sheet_text
from simhitch.twin import Twin
from simhitch.twin.columns import labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Figures = dict[str, Callable[["Axes"], object]]

_STRETCHES = 3
_MOST_SHOWN = 6  # columns of each kind, in charts
_RESPONSE_STEPS = 60
_DATA, _TWIN = "#39434f", "#0072b2"


def fit_sheet(twin: Twin, errors: Mapping[int, Array]) -> Sheet:
    """Each cell has the twin's error, and that of "nothing changes" in brackets."""
    fields = twin.role.columns
    rows = []
    for column, (name, titled) in enumerate(zip(labels(fields), _titles(fields), strict=True)):
        cells = [f"{number(e[0, column], 3)} ({number(e[1, column], 3)})" for e in errors.values()]
        model = next(
            each for each in ("replayed", "linear", "nonlinear") if name in twin.about[each]
        )
        rows.append([titled, model, *([""] * len(cells) if model == "replayed" else cells)])
    ahead = [f"{each} step{'s' * (each > 1)} ahead" for each in errors]
    return Sheet(["field", "model", *ahead], rows)


def headline(twin: Twin) -> str:
    about = twin.about
    reward = "the tracking reward" if twin.tracking else "the task file's"
    if about["reward_error"] is not None:
        reward = f"learned, with an error of {number(about['reward_error'], 2)} a step"
    return (
        f"{len(twin.dynamics)} models, fitted to {about['steps']:,} steps. An episode has"
        f" {twin.spec.horizon:,} steps. The reward is {reward}."
    )


FIT_TEXT = (
    "Root-mean-square errors of free runs, each by a model that was not fitted to that stretch."
    ' In brackets, those of "nothing changes".'
)


def summary(twin: Twin) -> str:
    warnings = [f"warning: {each}" for each in twin.about["warnings"]]
    table = sheet_text(Sheet(*twin.about["fit"]))
    return "\n\n".join([f"{headline(twin)}\n{FIT_TEXT}", table, *warnings])


def write_report(validation: Validation, path: Path) -> None:
    from simhitch.comparison.page import plain_page  # which imports Matplotlib

    twin = validation.twin
    sections = [
        Section(
            "Fit",
            f"{FIT_TEXT}\nA replayed field is a set point or a measured disturbance: episodes take"
            " it from the data. If the actions do move it, fit again with --predict; for the"
            " opposite, with --replay.",
            table=Sheet(*twin.about["fit"]),
        ),
        Section(
            "Free runs",
            "The twin gets the logged actions and the replayed fields, and is never corrected."
            " Dark: the data, which this model was not fitted to. Blue: the twin's median, and its"
            " band from the 5th to the 95th percentile. An unmeasured disturbance takes the data"
            " away from the median, but should seldom take it out of the band.",
            _free_runs(validation),
        ),
        Section(
            "Step responses",
            "The change in each field after a step in one input, with a line for each model. Check"
            " the sign, the dead time and the gain against what you know of the plant. Where the"
            " lines part, the data does not settle the answer.",
            _step_responses(validation),
        ),
        Section(
            "Where the data lies",
            "The twin knows nothing beyond this. Training in it is penalised for leaving.",
            _scatters(validation),
            _ranges(validation),
        ),
    ]
    page = plain_page(twin.spec.name, headline(twin), twin.about["warnings"], sections)
    with replacing(path) as partial_file:
        partial_file.write_text(page, encoding="utf-8", errors="replace")


def _titles(fields: Mapping[str, Column]) -> list[str]:
    return [
        with_unit(label, getattr(field, "unit", ""))
        for name, field in fields.items()
        for label in labels({name: field})
    ]


def _free_runs(validation: Validation) -> Figures:
    twin, data = validation.twin, validation.data
    bands, titles = validation.bands(_STRETCHES), _titles(twin.role.columns)

    def draw(axes: "Axes", rows: Array, band: Array, column: int) -> None:
        times = np.arange(1, len(rows) + 1) * twin.spec.dt
        low, median, high = band[:, :, column]
        axes.fill_between(times, low, high, color=_TWIN, alpha=0.2, lw=0)
        axes.plot(times, median, color=_TWIN, lw=1.4)
        axes.plot(times, data.following[rows, column], color=_DATA, lw=1)
        axes.set_xlabel(time_unit(twin.spec) or "steps")

    return {
        f"{titles[column]}, from step {rows[0]:,}": partial(
            draw, rows=rows, band=band, column=column
        )
        for column in twin.columns.predicted[:_MOST_SHOWN]
        for rows, band in bands
    }


def _steps(validation: Validation) -> Iterator[tuple[str, slice, Array, Array]]:
    """For each input that moved: the step in words, its columns, and their values around it."""
    actions, fields = validation.data.actions, validation.twin.role.action
    for (name, field), span in zip(fields.items(), spans(fields).values(), strict=True):
        names = labels({name: field})
        if isinstance(field, Choice):
            usual = np.argsort(-actions[:, span].sum(axis=0))[:2]
            if (
                not field.shape
                and actions[:, span][:, usual].any(axis=0).all()
                and field.alternatives > 1
            ):
                before, after = np.eye(width(field))[usual]
                yield f"{names[usual[1]]}, not {names[usual[0]]}", span, before, after
            continue
        for column, label in enumerate(names, span.start):
            if size := float(f"{actions[:, column].std() / 2:.1g}"):
                mean, words = actions[:, column].mean(), f"{label} +{number(size)} {field.unit}"
                yield words.strip(), slice(column, column + 1), mean, mean + size


def _step_responses(validation: Validation) -> Figures:
    twin, figures = validation.twin, {}
    steps = min(_RESPONSE_STEPS, twin.spec.horizon or _RESPONSE_STEPS)

    def draw(axes: "Axes", responses: Array) -> None:
        lines = np.pad(responses.T, ((1, 0), (0, 0)))
        axes.plot(np.arange(steps + 1) * twin.spec.dt, lines, color=_TWIN, lw=1, alpha=0.6)
        axes.set_xlabel(time_unit(twin.spec) or "steps")

    titles = _titles(twin.role.columns)
    for words, span, before, after in list(_steps(validation))[:_MOST_SHOWN]:
        responses = validation.step_responses(steps, span, before, after)
        for column in twin.columns.predicted[:_MOST_SHOWN]:
            figures[f"{titles[column]} after {words}"] = partial(
                draw, responses=responses[..., column]
            )
    return dict(figures)


def _scatters(validation: Validation) -> Figures:
    twin, data = validation.twin, validation.data
    inputs, outputs = _titles(twin.role.action), _titles(twin.role.columns)

    def draw(axes: "Axes", action: int, column: int) -> None:
        counts, across, up = np.histogram2d(data.actions[:, action], data.observed[:, column], 40)
        shades = np.where(counts > 0, np.log1p(counts), np.nan).T
        style: dict[str, Any] = {"cmap": "Blues", "vmin": -1, "aspect": "auto", "origin": "lower"}
        axes.imshow(shades, extent=(*across[[0, -1]], *up[[0, -1]]), **style)
        axes.set_xlabel(inputs[action])

    pairs = [(a, c) for a in range(len(inputs)) for c in twin.columns.predicted]
    return {
        f"{outputs[column]} against {inputs[action]}": partial(draw, action=action, column=column)
        for action, column in pairs[:_MOST_SHOWN]
    }


def _ranges(validation: Validation) -> Sheet:
    role, data = validation.twin.role, validation.data
    rows: list[Sequence[str]] = []
    for fields, values in ((role.columns, data.observed), (role.action, data.actions)):
        for (name, field), span in zip(fields.items(), spans(fields).values(), strict=True):
            low, high = (np.ravel(each) for each in field.bounds)
            for index, title in enumerate(_titles({name: field})):
                column = values[:, span.start + index]
                if isinstance(field, Choice):
                    rows.append([title, f"in {percent(column.mean())} of steps", "", ""])
                else:
                    pairs = np.quantile(column, (0.05, 0.95)), (column.min(), column.max())
                    cells = (
                        " to ".join(map(number, e)) for e in (*pairs, (low[index], high[index]))
                    )
                    rows.append([title, *cells])
    return Sheet(["field", "nine steps in ten", "all steps", "bounds"], rows)
