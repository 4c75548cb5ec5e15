"""Observations in a form that RLlib's default modules take."""

from typing import Any

import numpy as np
from gymnasium import spaces

from simhitch.contract import Array
from simhitch.targets.rllib.masks import MASK, OBSERVATIONS
from simhitch.targets.spaces import RoleView

_CONVOLVED = {(side, side) for side in (10, 42, 64, 84, 96)}  # RLlib has filters for no others


class ObservationForm:
    """What a `RoleView` shows, with an image as float32, and with the mask if there is one."""

    def __init__(self, view: RoleView, masks: bool) -> None:
        self._codec = view.observation_codec
        self._is_image = view.observation_space.dtype == np.uint8
        self._box = view.observation_space
        if self._is_image:
            self._given = self._box.shape
            shape = self._given if self._given[:2] in _CONVOLVED else (self._codec.width,)
            low, high = (end.reshape(shape) for end in self._codec.bounds())
            self._box = spaces.Box(low, high, dtype=np.float32)
        self.masked = masks and view.action_codec.discrete
        self._anything = np.ones(view.action_codec.width, np.float32)
        self.space: spaces.Space[Any] = self._box
        if self.masked:
            mask = spaces.Box(0, 1, self._anything.shape, np.float32)
            self.space = spaces.Dict({OBSERVATIONS: self._box, MASK: mask})

    def __call__(self, observation: Array, mask: Array | None) -> Any:
        """For one agent or, with a mask, for a batch."""
        if self._is_image:
            (name,) = self._codec.fields
            flat = self._codec.encode({name: observation.reshape(-1, *self._given)})
            observation = flat.reshape(*observation.shape[:-3], *self._box.shape)
        if not self.masked:
            return observation
        allowed = self._anything if mask is None else mask
        return {OBSERVATIONS: observation, MASK: allowed.astype(np.float32)}
