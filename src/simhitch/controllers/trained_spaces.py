"""Tells from the spaces that another library's model was trained on how it saw a role's fields."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, Choice, Column, InputError, Integer, Role, Set, Values
from simhitch.encoding.codec import ActionCodec, ObservationCodec, declared_scaling
from simhitch.sources.spaces import Spaces

Space = spaces.Space[Any]
_ANY_CHOICE: Space = spaces.Discrete(1)
_REMEDY = "name the source with the wrappers that it was trained under"


def observed_fields(space: Space) -> Mapping[str, Column]:
    return Spaces(space, _ANY_CHOICE).observation


def observes_scaled(space: Space, role: Role, normalize: bool | None) -> bool | None:
    """Whether its observations were scaled as a face scales them. `normalize` is what is known.

    None if that matters and the space cannot tell: scaling leaves an unbounded field's bounds.
    """
    physical = ObservationCodec(role.observation)
    if not isinstance(space, spaces.Box):
        fields = observed_fields(space)
        if fields.keys() == role.observation.keys():
            fields = {name: fields[name] for name in role.observation}
        if not _same(bounds := ObservationCodec(fields).bounds(), physical.bounds()):
            raise _other_bounds("observations", bounds, physical.bounds())
        return False
    scaling, bounds = declared_scaling(role.observation), _bounds(space)
    codecs = {False: physical, True: ObservationCodec(role.observation, scaling)}
    fitting = [each for each, codec in codecs.items() if _same(bounds, codec.bounds())]
    if len(fitting) == 2:
        matters = any(np.any(center != 0) or np.any(by != 1) for center, by in scaling.values())
        return normalize if matters else False
    if not fitting:
        raise _other_bounds("observations", bounds, physical.bounds())
    return fitting[0]


def observer(space: Space, role: Role, scaled: bool) -> Callable[[Values], Any]:
    """A function from rows of the role's fields to a batch of `space`."""
    if isinstance(space, spaces.Dict):
        if observed_fields(space).keys() != role.observation.keys():
            raise InputError(
                f"it observes {', '.join(space.keys())}, and the source gives"
                f" {', '.join(role.observation)}; {_REMEDY}"
            )
        return lambda values: {name: values[name].copy() for name in role.observation}
    codec = ObservationCodec(role.observation, declared_scaling(role.observation) if scaled else {})
    (theirs,), (name, ours), *others = observed_fields(space).values(), *role.observation.items()
    if not (scaled or others or isinstance(ours, Set)) and _alike(theirs, ours):
        return lambda values: values[name].copy()
    if not isinstance(space, spaces.Box) or space.low.size != codec.width:
        raise InputError(f"it observes {space}, and the source does not; {_REMEDY}")
    return lambda values: codec.encode(values).reshape(-1, *space.shape)


def acts_scaled(space: Space, role: Role) -> bool:
    """Whether its actions ran from -1 to 1 across each range, as they do on a face."""
    check_action_kind(space, role)
    if not isinstance(space, spaces.Box):
        return False
    for normalize in (False, True):
        if _same(_bounds(space), ActionCodec(role.action, normalize).bounds()):
            return normalize
    raise _other_bounds("actions", _bounds(space), ActionCodec(role.action, False).bounds())


def check_action_kind(space: Space, role: Role) -> None:
    ours, theirs = ActionCodec(role.action), ActionCodec(Spaces(_ANY_CHOICE, space).action)
    if (ours.discrete, ours.width) != (theirs.discrete, theirs.width) or (
        ours.discrete and ours.counts != theirs.counts
    ):
        raise InputError(f"it acts in {space}, and the source does not; {_REMEDY}")
    if isinstance(space, spaces.Box) and space.low.dtype.kind != "f":
        raise InputError(
            f"it acts in {space}, where its library hands fractions to the environment, and a"
            " source takes whole numbers only; train it on a face, which rounds them"
        )


def _alike(theirs: Column, ours: Column) -> bool:
    """An image's axes may be in another order, which Stable-Baselines3 sees to."""
    if isinstance(theirs, Choice) or isinstance(ours, Choice):
        return type(theirs) is type(ours) and np.array_equal(theirs.bounds, ours.bounds)
    is_image = isinstance(ours, Integer) and ours.is_image
    return theirs.shape == ours.shape or (is_image and sorted(theirs.shape) == sorted(ours.shape))


def _bounds(space: spaces.Box) -> tuple[Array, Array]:
    return space.low.ravel().astype(float), space.high.ravel().astype(float)


def _same(one: tuple[Array, Array], other: tuple[Array, Array]) -> bool:
    first, second = np.clip(one, -1e30, 1e30), np.clip(other, -1e30, 1e30)
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-4, atol=1e-6)


def _other_bounds(what: str, theirs: tuple[Array, Array], ours: tuple[Array, Array]) -> InputError:
    if len(theirs[0]) != len(ours[0]):
        sizes = f"{len(theirs[0])} numbers, and the source's {len(ours[0])}"
        return InputError(f"its {what} are {sizes}; {_REMEDY}")
    return InputError(
        f"its {what} run from {theirs[0]} to {theirs[1]}, and the source's do not; {_REMEDY}"
    )
