"""The noise that the actor explores with: Gaussian on numbers, and Gumbel on a Choice's logits."""

import numpy as np

from simhitch.contract import Array, Choice, Role, Rows
from simhitch.encoding.codec import ActionCodec, Scaling
from simhitch.policy.memory import AgentStates
from simhitch.training.ppo.update import Outputs
from simhitch.training.settings import Settings

_FADE, _USUAL_BATCH = 0.3, 2048  # what is left of the noise at the end, with batches of this size
_RATE = 2.0
_TOLERATED = 0.04  # of the advantages' spread, that the noise may cost
_FLOOR = 0.8  # of the noise at first, in standard deviations of the actor's means
_NARROWEST = 0.1  # of the range, as far as nearness to a bound can show
_LEAST, _NO_BOUND = 1e-5, 1e30
_HOLD = 0.9  # the chance that noise is kept for a step, at first, where rewards are sparse
_HOLDING = 0.5  # the share of the run over which that chance falls to 0


class Exploration:
    """Works in units where each action's range is -1 to 1.

    Noise fades on a schedule. It falls faster where it clearly costs return, as when only a small
    part of the range is of any use; but not far below the size of the actor's own moves.
    """

    def __init__(self, role: Role, extent: Scaling, settings: Settings, is_sparse: bool) -> None:
        codec = ActionCodec(role.action)
        self.outputs = _outputs(codec)
        self.range = extent
        self._is_number = np.isin(np.arange(codec.width), self.outputs.numbers)
        # A larger batch can learn from a fainter noise.
        self._fade = _FADE * min(max(_USUAL_BATCH / settings.rollout, 0.25), 1)
        self._is_bounded = (np.abs(codec.bounds()) < _NO_BOUND).all(axis=0)
        self._first = np.exp(settings.log_std)
        self.noise = np.where(self._is_number, self._first, 1.0)
        self.scale = np.ones(codec.width)
        """Of the actor's outputs. It shrinks with the noise, so that steps keep their effect."""
        self._is_sparse, self._hold = is_sparse, _HOLD * is_sparse
        self._held = AgentStates(codec.width)

    def sample(self, scores: Array, rows: Rows, rng: np.random.Generator) -> tuple[Array, Array]:
        """The means with their noise, side by side in our units; and as scores again."""
        draws = rng.standard_normal(scores.shape) if self.outputs.numbers.size else 0
        if self.outputs.choices.size:
            draws = np.where(self._is_number, draws, rng.gumbel(size=scores.shape))
        if self._hold:  # steady pushes go where jitter never does
            held = self._held[rows]
            keeps = (rng.random((len(rows), 1)) < self._hold) & (held != 0)
            self._held[rows] = draws = np.where(keeps, held, draws)
        center, size = self.range
        means = (scores - center) / size
        sample = means + self.noise * draws
        return np.stack([means, sample], axis=1), center + size * sample

    def adapt(self, samples: Array, advantages: Array, progress: float) -> None:
        """`samples` are as `sample` gave them, and the advantages are standardised."""
        self._hold = self._is_sparse * _HOLD * max(1 - progress / _HOLDING, 0)
        fade = self._fade**progress
        most = self._first * fade
        noise = most if self._is_sparse else self._adapted(samples, advantages, fade)
        self.noise = np.where(self._is_number, noise, 1)
        self.scale = np.where(self._is_number, noise / most, 1)

    def _adapted(self, samples: Array, advantages: Array, fade: float) -> Array:
        means, taken = samples[:, 0], samples[:, 1]
        draws = (taken - means) / self.noise
        gradient = np.mean(advantages[:, None] * (draws**2 - 1), axis=0) / 2  # of the log noise
        wanted = self.noise * np.exp(_RATE * (gradient + _TOLERATED)).clip(0.8, 1.02)
        least = np.minimum(_FLOOR * fade * means.clip(-1, 1).std(axis=0), 1.1 * self.noise) + _LEAST
        # Actions that stay near a bound show that little of the range is of use.
        room = 1 - np.abs(taken.clip(-1, 1).mean(axis=0))
        useful = np.where(self._is_bounded, np.clip(2 * room, _NARROWEST, 1), 1)
        most = np.maximum(self._first * fade * useful, 0.9 * self.noise)
        noise: Array = np.minimum(np.maximum(wanted, least), most)
        return noise

    def state(self) -> tuple[Array, ...]:
        return self.noise, self.scale, *self.range

    def restore(self, noise: Array, scale: Array, center: Array, size: Array) -> None:
        self.noise, self.scale, self.range = noise, scale, Scaling(center, size)


def _outputs(codec: ActionCodec) -> Outputs:
    places = np.arange(codec.width)
    numbers, groups = [places[:0]], []
    for name, field in codec.fields.items():
        if isinstance(field, Choice):
            groups += np.split(places[codec.spans[name]], np.cumsum(field.counts)[:-1])
        else:
            numbers.append(places[codec.spans[name]])
    choices = np.full((len(groups), max(map(len, groups), default=0)), -1)
    for row, group in zip(choices, groups, strict=True):
        row[: len(group)] = group
    bounded = np.abs(np.transpose(codec.bounds())) < _NO_BOUND
    return Outputs(np.concatenate(numbers), bounded[np.concatenate(numbers)], choices)
