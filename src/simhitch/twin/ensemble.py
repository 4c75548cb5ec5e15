"""Several models of one shape, each a linear map plus a small network."""

from dataclasses import dataclass

import numpy as np

from simhitch.contract import Array

_BLOCK = 16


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
        rows, inputs = len(inputs), padded(inputs)
        hidden = np.tanh(inputs.astype(np.float32) @ self.first)
        hidden = np.tanh(hidden @ self.second + self.second_bias[:, None])
        outputs: Array = inputs @ self.linear + hidden @ self.last
        return outputs[:, :rows]


def padded(inputs: Array) -> Array:
    """To whole blocks of rows. BLAS rounds the rest otherwise, and then an episode would depend on
    how many others run beside it.
    """
    spare = -len(inputs) % _BLOCK
    return np.vstack([inputs, np.zeros((spare, inputs.shape[1]))]) if spare else inputs
