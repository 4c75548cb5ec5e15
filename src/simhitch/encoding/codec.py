"""The one place where named physical fields become a learner's flat arrays, and back."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simhitch.contract import Array, Choice, Column, Field, Integer, Real, Set, Values
from simhitch.encoding.affine import Affine
from simhitch.encoding.packed import table_of

WIDEST = 1e6  # a wider range is a stand-in for "no bound", and says nothing of the scale


class Scaling(NamedTuple):
    """A learner sees `(value - center) / scale`. Both have the field's shape."""

    center: Array
    scale: Array

    def physical(self, seen: Array) -> Array:
        value: Array = self.center + self.scale * seen
        return value


def leaves(fields: Mapping[str, Field]) -> dict[str, Column]:
    """Every field that is not a Set, and every field of a Set as `set.field`."""
    found: dict[str, Column] = {}
    for name, field in fields.items():
        if isinstance(field, Set):
            found |= {f"{name}.{member}": each for member, each in field.fields.items()}
        else:
            found[name] = field
    return found


def bounds_scaling(field: Real | Integer) -> Scaling:
    """Maps the bounds to -1 and 1. An element without useful bounds is left as it is."""
    low, high = field.bounds
    bounded = (low < high) & (high / 2 - low / 2 < WIDEST)
    low, high = np.where(bounded, low, -1.0), np.where(bounded, high, 1.0)
    return Scaling(np.asarray((high + low) / 2), np.asarray((high - low) / 2))


def declared_scaling(fields: Mapping[str, Field]) -> dict[str, Scaling]:
    """For each numeric leaf, its typical value and scale where declared, or else its bounds'."""
    scalings = {}
    for name, field in leaves(fields).items():
        if not isinstance(field, Choice):
            center, scale = bounds_scaling(field)
            scalings[name] = Scaling(
                center if field.typical is None else np.full(field.shape, field.typical),
                scale if field.scale is None else np.full(field.shape, field.scale),
            )
    return scalings


def width(field: Field) -> int:
    """How many numbers encode a field."""
    if isinstance(field, Set):
        return field.most * (1 + sum(map(width, field.fields.values())))
    return field.alternatives if isinstance(field, Choice) else math.prod(field.shape)


def spans(fields: Mapping[str, Field]) -> dict[str, slice]:
    """Where each field lies in the flat array."""
    found, end = {}, 0
    for name, field in fields.items():
        found[name] = slice(end, end := end + width(field))
    return found


def _effective(scaling: Mapping[str, Scaling]) -> dict[str, Scaling]:
    return {
        name: each
        for name, each in scaling.items()
        if np.any(each.center != 0) or np.any(each.scale != 1)
    }


def _joined(scaling: Mapping[str, Scaling], at: Mapping[str, slice], size: int) -> Affine | None:
    """The scaling of a whole flat array. None if that would change nothing."""
    center, scale, effective = np.zeros(size), np.ones(size), _effective(scaling)
    for name in effective.keys() & at.keys():
        center[at[name]], scale[at[name]] = map(np.ravel, effective[name])
    return Affine(center, scale) if effective else None


def _origins(field: Choice) -> Array:
    origins: Array = np.cumsum(field.counts) - field.counts - field.bounds[0].ravel()
    return origins


class ObservationCodec:
    """Observations as one flat float32 array, in declared order.

    Numbers are scaled, if `scaling` names them, and then held within `clip`. A Choice is one-hot.
    Each slot of a Set is a 1 and the record's fields, or all zeros if it is empty.
    """

    def __init__(
        self,
        fields: Mapping[str, Field],
        scaling: Mapping[str, Scaling] | None = None,
        clip: float = math.inf,
    ) -> None:
        self.fields = fields
        self.scaling = scaling or {}
        self.clip = clip
        self.spans = spans(fields)
        self.width = sum(map(width, fields.values()))
        self._effective = _effective(self.scaling)
        # For each element of a Choice, the place in the flat array that its value 0 would have.
        self._origins = {
            name: self.spans[name].start + _origins(field)
            for name, field in fields.items()
            if isinstance(field, Choice)
        }
        self.has_set = any(isinstance(each, Set) for each in fields.values())
        self._is_numeric = all(isinstance(each, Real | Integer) for each in fields.values())

    def encode(self, observation: Values) -> Array:
        if self._is_numeric and self.fields:
            table = self._table(observation)
            table = self._whole_scaling.scaled(table) if self._whole_scaling else table
            return self._clipped(table).astype(np.float32, order="C")
        rows = len(next(iter(observation.values())))
        flat = np.zeros((rows, self.width), np.float32)
        for name, span in self.spans.items():
            if name in self._origins:
                origins = self._origins[name]
                places = observation[name].reshape(rows, len(origins)) + origins
                flat[np.arange(rows)[:, None], places] = 1
            else:
                part = self.encode_field(name, observation)
                flat[:, span] = part.reshape(rows, span.stop - span.start)
        return flat

    def encode_field(self, name: str, observation: Values) -> Array:
        """Shape (rows, width); for a Set (rows, slots, width), with as many slots as are given."""
        field = self.fields[name]
        if not isinstance(field, Set):
            return self._encode(name, field, observation[name])
        members = [
            self._encode(f"{name}.{member}", each, observation[f"{name}.{member}"])
            for member, each in field.fields.items()
        ]
        present = (np.arange(members[0].shape[1]) < observation[name][:, None])[..., None]
        slots: Array = np.concatenate([present, *members], axis=-1) * present
        return slots

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest value of each encoded number."""
        low, high = np.zeros(self.width, np.float32), np.ones(self.width, np.float32)
        for name, field in self.fields.items():
            if isinstance(field, Set):
                members = {f"{name}.{member}": each for member, each in field.fields.items()}
                least, most = ObservationCodec(members, self.scaling, self.clip).bounds()
                low[self.spans[name]] = np.tile([0, *np.minimum(least, 0)], field.most)
                high[self.spans[name]] = np.tile([1, *np.maximum(most, 0)], field.most)
            elif not isinstance(field, Choice):
                with np.errstate(over="ignore"):
                    ends = self._encode(name, field, np.array(field.bounds)).astype(np.float32)
                low[self.spans[name]], high[self.spans[name]] = ends
        return low, high

    def _encode(self, name: str, field: Column, value: Array) -> Array:
        leading = value.shape[: value.ndim - len(field.shape)]
        if isinstance(field, Choice):
            places = value.reshape(*leading, len(field.counts)) + _origins(field)
            one_hot = np.zeros((*leading, width(field)), np.float32)
            np.put_along_axis(one_hot, places, 1, axis=-1)
            return one_hot
        if (scaling := self._effective.get(name)) is not None:
            value = (value - scaling.center) / scaling.scale
        return self._clipped(value).reshape(*leading, math.prod(field.shape))

    def _clipped(self, value: Array) -> Array:
        return value.clip(-self.clip, self.clip) if self.clip < math.inf else value

    def _table(self, observation: Values) -> Array:
        """The fields side by side, where all are numbers."""
        if (table := table_of(observation, self.fields)) is not None:
            return table
        parts = []
        for name, span in self.spans.items():
            value = observation[name]
            parts.append(value.reshape(len(value), span.stop - span.start))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    @cached_property
    def _whole_scaling(self) -> Affine | None:
        return _joined(self.scaling, self.spans, self.width)


class ActionCodec:
    """Actions as one array for each row.

    If every field is a Choice, that is an index for each element, counted from 0. Otherwise it is
    `width` real numbers: -1 to 1 across each bounded range when normalized, rounded for an
    Integer, and for a Choice a score for each alternative, of which the best allowed one is taken.
    """

    def __init__(self, fields: Mapping[str, Column], normalize: bool = True) -> None:
        self.fields = fields
        self.spans = spans(fields)
        self.width = sum(map(width, fields.values()))
        self.choices = {name: each for name, each in fields.items() if isinstance(each, Choice)}
        self.discrete = len(self.choices) == len(fields)
        self.counts = [int(count) for each in self.choices.values() for count in each.counts]
        self.scaling = {
            name: bounds_scaling(field)
            for name, field in fields.items()
            if normalize and not isinstance(field, Choice)
        }
        self._whole_scaling = _joined(self.scaling, self.spans, self.width)

    def decode(self, flat: Array, allowed: Values | None = None) -> dict[str, Array]:
        """Physical values from the learner's array. `Checked` is what bounds a Real."""
        return self._from_indices(flat) if self.discrete else self.from_scores(flat, allowed)

    def from_scores(self, flat: Array, allowed: Values | None = None) -> dict[str, Array]:
        """Physical values from `width` real numbers, which is what any network puts out."""
        values = {}
        if self._whole_scaling:
            flat = self._whole_scaling.physical(flat)
        elif self.scaling:
            flat = flat.astype(float)
        for name, field in self.fields.items():
            part = flat[:, self.spans[name]]
            if isinstance(field, Choice):
                if allowed and name in allowed:
                    part = np.where(allowed[name], part, -np.inf)
                values[name] = _best(field, part) + field.compact_bounds[0]
                continue
            value = part.reshape((len(flat), *field.shape))
            if isinstance(field, Integer) and np.isfinite(value).all():
                value = np.rint(value).clip(*field.bounds).astype(np.int64)
            values[name] = value
        return values

    def encode(self, values: Values) -> Array:
        """The learner's array that decodes to these physical values."""
        if not self.discrete:
            return ObservationCodec(self.fields, self.scaling).encode(values)
        indices = [
            (values[name] - field.bounds[0]).reshape(len(values[name]), len(field.counts))
            for name, field in self.choices.items()
        ]
        return np.concatenate(indices, axis=1)

    def bounds(self) -> tuple[Array, Array]:
        """The lowest and highest of each of the `width` real numbers."""
        low, high = ObservationCodec(self.fields, self.scaling).bounds()
        for name in self.choices:
            low[self.spans[name]] = -1
        return low, high

    def mask(self, allowed: Values, rows: int) -> Array:
        """Whether each of the `width` alternatives is allowed."""
        mask = np.ones((rows, self.width), bool)
        for name, each in allowed.items():
            mask[:, self.spans[name]] = each
        return mask

    def _from_indices(self, indices: Array) -> dict[str, Array]:
        values, end, rows = {}, 0, len(indices)
        for name, field in self.choices.items():
            part = indices
            if len(self.choices) > 1:
                part = indices[:, end : (end := end + len(field.counts))]
            values[name] = part.reshape((rows, *field.shape)) + field.compact_bounds[0]
        return values


def _best(field: Choice, scores: Array) -> Array:
    """For each element, the index of its highest score."""
    if isinstance(field.count, int):
        best: Array = scores.reshape((len(scores), *field.shape, field.count)).argmax(axis=-1)
        return best
    groups = np.split(scores, np.cumsum(field.counts)[:-1], axis=1)
    best = np.stack([group.argmax(axis=1) for group in groups], axis=1)
    return best.reshape(len(scores), *field.shape)
