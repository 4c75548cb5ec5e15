"""Several models of one shape, each a linear map plus a small network."""

from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array


@dataclass(frozen=True)
class Ensemble:
    """Every array has the models on its first axis. One of the inputs is always 1."""

    linear: Array
    first: Array
    second: Array
    second_bias: Array
    last: Array

    def __len__(self) -> int:
        return len(self.linear)

    def __getitem__(self, models: slice) -> "Ensemble":
        return Ensemble(*(each[models] for each in vars(self).values()))

    def __call__(self, inputs: Array) -> Array:
        """Shape (models, rows, outputs)."""
        hidden = np.tanh(inputs.astype(np.float32) @ self.first)
        hidden = np.tanh(hidden @ self.second + self.second_bias[:, None])
        outputs: Array = inputs @ self.linear + hidden @ self.last
        return outputs
