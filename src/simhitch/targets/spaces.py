"""A role as Gymnasium spaces, with the conversions that every face shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array, InputError, Integer, Role, Rows, Values
from simhitch.encoding.codec import ActionCodec, ObservationCodec, declared_scaling

# An attribute of a face's observation Box. It stays with the Box in a saved model, where the bounds
# alone cannot tell whether an unbounded field was scaled.
NORMALIZE = "simhitch_normalize"


def normalize_of(observation_space: object) -> bool | None:
    """The `normalize` of the face that this space came from, or None."""
    return getattr(observation_space, NORMALIZE, None)


def render_metadata() -> dict[str, Any]:
    return {"render_modes": ["rgb_array"], "render_fps": 20}


def action_space(codec: ActionCodec) -> spaces.Space[Any]:
    if not codec.discrete:
        return spaces.Box(*codec.bounds(), dtype=np.float32)
    if [field.shape for field in codec.choices.values()] == [()]:
        return spaces.Discrete(codec.counts[0])
    return spaces.MultiDiscrete(codec.counts)


class RoleView:
    """How another library sees a role.

    The observation is one flat Box, except that a lone image stays an image. The action is
    Discrete, MultiDiscrete or a flat Box, as `ActionCodec` says.
    """

    def __init__(self, role: Role, normalize: bool = True) -> None:
        scaling = declared_scaling(role.observation) if normalize else None
        self.observation_codec = ObservationCodec(role.observation, scaling)
        self.action_codec = ActionCodec(role.action, normalize)
        self.action_space = action_space(self.action_codec)
        (name, first), *others = role.observation.items()
        self._image: str | None = None
        if not others and isinstance(first, Integer) and first.is_image:
            self._image = name
            self.observation_space = spaces.Box(0, 255, first.shape, np.uint8)
        else:
            self.observation_space = spaces.Box(*self.observation_codec.bounds(), dtype=np.float32)
            setattr(self.observation_space, NORMALIZE, bool(normalize))

    def observations(self, observation: Values) -> Array:
        if self._image:
            return observation[self._image].copy()
        return self.observation_codec.encode(observation)

    def masks(self, rows: Rows) -> Array | None:
        """Whether each alternative is allowed, if the simulator gave masks."""
        return self.action_codec.mask(rows.allowed, len(rows)) if rows.allowed else None

    def actions(self, given: Any, rows: int, allowed: Values | None = None) -> Values:
        """Physical values from `rows` of the library's actions."""
        shape = (rows, *(self.action_space.shape or ()))
        try:
            array = np.asarray(given)
        except ValueError:
            array = np.empty(0, object)
        if array.dtype.kind not in "fiub":
            raise InputError(f"an action must be numbers that fit {self.action_space}")
        if array.shape != shape:
            got, due = (array.shape[1:], shape[1:]) if rows == 1 else (array.shape, shape)
            raise InputError(f"the action has shape {got}, but must have shape {due}")
        return self.action_codec.decode(array, allowed)


def start_values(options: Mapping[str, Any] | None, worlds: int) -> dict[str, Any]:
    """The start that `reset(options={"start": ...})` fixes, the same in every world."""
    start = (options or {}).get("start") or {}
    if not isinstance(start, Mapping):
        raise InputError(f'options["start"] must be a dict of start fields, not {start!r}')
    return {name: [value] * worlds for name, value in start.items()}
