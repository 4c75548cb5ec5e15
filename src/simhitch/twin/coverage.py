"""Where the data has been."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simhitch.contract import Array
from simhitch.twin.ensemble import padded

_MARGIN = 0.1  # beyond the range of the data, as a share of half of it
_QUANTILE = 0.995
_RESOLUTION = 1e-4  # of a variance: what varies less than this counts as not having varied


@dataclass(frozen=True)
class Coverage:
    """Three measures of a step's distance from the data, each 1 at the data's edge: the range of
    each feature, their Mahalanobis distance, and how far the models' predictions differ.
    """

    middle: Array
    reach: Array
    mean: Array
    whitening: Array
    agreement: Array
    """For each prediction, the spread among the models that the data seldom exceeds."""

    @classmethod
    def of(cls, features: Array, is_read: Array, spreads: Array, least_spreads: Array) -> Self:
        """The Mahalanobis distance is of the features that the models read."""
        low, high, mean = features.min(axis=0), features.max(axis=0), features.mean(axis=0)
        centered = features[:, is_read] - mean[is_read]
        variances, axes = np.linalg.eigh(centered.T @ centered / len(centered))
        whitening = np.zeros((len(mean), len(variances)))
        whitening[is_read] = axes / np.sqrt(variances.clip(0) + _RESOLUTION)
        distances = np.linalg.norm(centered @ whitening[is_read], axis=1)
        whitening /= max(1, np.quantile(distances, _QUANTILE))
        reach = (high - low) / 2 * (1 + _MARGIN) + np.sqrt(_RESOLUTION)
        agreement = np.maximum(np.quantile(spreads, _QUANTILE, axis=0), least_spreads)
        return cls((low + high) / 2, reach, mean, whitening, agreement)

    def distance(self, features: Array, spreads: Array) -> Array:
        beyond = np.abs(features - self.middle) / self.reach
        whitened = (padded(features - self.mean) @ self.whitening)[: len(features)]
        joint = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
        return np.asarray(np.column_stack([beyond, joint, spreads / self.agreement]).max(axis=1))
