"""Reasons to distrust a twin, each with the test on the plant that would remove it."""

from collections.abc import Iterator, Mapping

import numpy as np

from simhitch.comparison.summary import number, percent
from simhitch.contract import Array, Choice, Column, Spec
from simhitch.encoding.codec import bounds_scaling, spans
from simhitch.fitting.data import Data
from simhitch.fitting.linear import least_squares, most_lags
from simhitch.twin import Twin
from simhitch.twin.columns import labels
from simhitch.twin.history import features

_LEAST_EXCITATION = 0.05  # of an input's deviation
_LEAST_SURPRISES = 0.02  # of a discrete input's steps
_SETTLING = 4  # steps, in which a controller's own start is unlike the rest
_RANDOM_FEATURES = 200
_POOR_FIT = 0.95  # of the error of "nothing changes"
_POOR_REWARD = 0.7  # of the reward's deviation


def doubts(twin: Twin, data: Data, errors: Mapping[int, Array]) -> list[str]:
    return [*input_doubts(twin.spec, data), *_fit_doubts(twin, data, errors)]


def input_doubts(spec: Spec, data: Data) -> Iterator[str]:
    role = data.role
    lags = most_lags(data, 8)
    inputs = features(data.histories(lags), data.samples)
    is_settled = data.age >= min(_SETTLING, np.median(data.age))
    for name, field in role.action.items():
        span = spans(role.action)[name]
        values, names = data.actions[:, span], labels({name: field})
        # Other inputs may explain it too: then no model can tell their effects apart.
        own = data.columns.observed + np.arange(span.start, span.stop)
        if isinstance(field, Choice):
            test = f"Test: on the plant, pick {name} at random in a tenth of the steps."
            if not np.ptp(values, axis=0).any():
                yield f"{name} never moved, so the twin cannot know what it does. {test}"
            elif unused := [each for each, n in zip(names, values.sum(0), strict=True) if not n]:
                yield f"The data never has {', '.join(unused)}, so its effect is unknown. {test}"
            elif _is_ruled(np.delete(inputs, own, axis=1)[is_settled], values[is_settled], field):
                yield _closed_loop(name, test)
            continue
        for index, (label, value) in enumerate(zip(names, values.T, strict=True)):
            test = _test(spec, label, field, index)
            # At its ends an input is cut off, which tells nothing of what drives it.
            is_free = (value > value.min()) & (value < value.max())
            others = np.delete(inputs, own[index], axis=1)
            if not np.ptp(value):
                yield f"{label} never moved, so the twin cannot know what it does. {test}"
            elif (rows := is_settled & is_free).sum() > 2 * others.shape[1]:
                left = value[rows] - _explained(others[rows], value[rows])
                if left.std() < _LEAST_EXCITATION * value.std():
                    yield _closed_loop(label, test)
            elif not is_free.any():
                switched = np.column_stack([value == value.min(), value == value.max()])
                if _is_ruled(others[is_settled], 1.0 * switched[is_settled], Choice(2)):
                    yield _closed_loop(label, test)


def _closed_loop(name: str, test: str) -> str:
    return (
        f"{name} moved only as a function of the other fields: a closed loop without excitation."
        f" The twin may mistake the controller for the plant. {test}"
    )


def _test(spec: Spec, label: str, field: Column, index: int) -> str:
    assert not isinstance(field, Choice)
    size = 0.15 * bounds_scaling(field).scale.ravel()[index]
    hold = "1 to 10 steps"
    if time := spec.sample_time:
        hold = f"{number(time.value)} to {number(10 * time.value)} {time.unit}"
    amount = f"{number(size, 2)} {field.unit}".strip()
    return (
        f"Test: on the plant, add random steps of about {amount} up and down to {label}, each held"
        f" for {hold}, and log a few thousand rows. The controller may stay on."
    )


def _explained(inputs: Array, targets: Array) -> Array:
    """By a regression on the inputs, and on random kinks in them, for laws that are not linear."""
    count = min(_RANDOM_FEATURES, len(inputs) // 20)
    directions = np.random.default_rng(0).normal(size=(inputs.shape[1], count))
    directions *= np.random.default_rng(1).random(directions.shape) < 3 / len(directions)
    inputs = np.hstack([inputs, np.abs(inputs @ directions)])
    return np.asarray(inputs @ least_squares(inputs, targets, np.ones(len(inputs)), 1e-9))


def _is_ruled(inputs: Array, one_hot: Array, field: Choice) -> bool:
    """Whether each choice was made only where the other fields made it likely."""
    chances = (_explained(inputs, one_hot) * one_hot).sum(axis=1) / len(field.counts)
    return bool(np.mean(chances < 0.25) < _LEAST_SURPRISES)


def _fit_doubts(twin: Twin, data: Data, errors: Mapping[int, Array]) -> Iterator[str]:
    names = labels(data.role.columns)
    for column in twin.columns.predicted:
        if all(each[0, column] > _POOR_FIT * each[1, column] > 0 for each in errors.values()):
            yield (
                f'The twin predicts {names[column]} no better than "nothing changes". Test: move'
                " the inputs further or for longer, or log what else drives it."
            )
    if (error := twin.about["reward_error"]) and error > _POOR_REWARD * data.rewards.std() > 0:
        yield (
            f"The fields explain only {percent(max(0, 1 - error**2 / data.rewards.var()))} of the"
            " reward's variance. Give the reward in a task file, or log what else it depends on."
        )
