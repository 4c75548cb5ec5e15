"""The noise that the actor explores with: Gaussian on numbers, and Gumbel on a Choice's logits."""

import numpy as np

from simhitch.contract import Array, Choice, Rows
from simhitch.encoding.codec import ActionCodec, Scaling
from simhitch.policy.memory import AgentStates
from simhitch.randomness.seeds import mix
from simhitch.training.ppo.update import Outputs
from simhitch.training.settings import Settings
from simhitch.training.warmup import WHOLE, Warmup

_FADE, _USUAL_BATCH = 0.3, 2048  # what is left of the noise at the end, with batches of this size
_RATE = 2.0
_TOLERATED = 0.04  # of the advantages' spread, that the noise may cost
_FLOOR = 0.8  # of the noise at first, in standard deviations of the actor's means
_NARROWEST = 0.1  # of the range, as far as nearness to a bound can show
_LEAST, _NO_BOUND = 1e-5, 1e30
_HOLD = 0.9  # the chance that noise is kept for a step, at first, where rewards are sparse
_HOLDING = 0.5  # the share of the run over which that chance falls to 0
_HOLD_FOR_LIMITS = 0.7  # throughout: jitter cannot show what slowly leads up to a limit


class Exploration:
    """Works in units where each action's range is -1 to 1.

    Noise fades on a schedule. It falls faster where it clearly costs return, as when only a small
    part of the range is of any use; but not far below the size of the actor's own moves.

    Two worlds that play the same episode get opposite noise (antithetic sampling). What any noise
    costs is then the same in both, and their difference shows only which way is better.
    """

    def __init__(self, role: str, settings: Settings, warmup: Warmup) -> None:
        codec, (_, width) = ActionCodec(warmup.spec.roles[role].action), warmup.useful or WHOLE
        self.outputs = _outputs(codec)
        self.range = warmup.ranges[role]
        self._is_number = np.isin(np.arange(codec.width), self.outputs.numbers)
        # A larger batch can learn from a fainter noise.
        self._fade = _FADE * min(max(_USUAL_BATCH / settings.rollout, 0.25), 1)
        self._is_bounded = (np.abs(codec.bounds()) < _NO_BOUND).all(axis=0)
        self._first = np.exp(settings.log_std)
        self.noise = np.where(self._is_number, self._first * width, 1.0)
        self.scale = np.full(codec.width, width)
        """Of the actor's outputs. It shrinks with the noise, so that steps keep their effect."""
        self._is_sparse = warmup.is_sparse
        self._is_paired = settings.repeats > 1 and bool(self._is_number.all())
        self._least_hold = _HOLD_FOR_LIMITS * (self._is_paired and bool(warmup.spec.limits))
        self._hold = max(_HOLD * self._is_sparse, self._least_hold)
        self._held = AgentStates(codec.width)
        self._leader = np.arange(settings.worlds)
        """For each world, the first of its pair."""

    def begin(self, worlds: Array, episodes: Array) -> None:
        """The episodes' numbers are consecutive."""
        is_second = (episodes % 2 == 1) & (episodes > episodes[0])
        self._leader[worlds] = np.where(is_second, np.roll(worlds, 1), worlds)

    def sample(self, scores: Array, rows: Rows, rng: np.random.Generator) -> tuple[Array, Array]:
        """The means with their noise, side by side in our units; and as scores again."""
        draws = rng.standard_normal(scores.shape) if self.outputs.numbers.size else 0 * scores
        if self.outputs.choices.size:
            draws = np.where(self._is_number, draws, rng.gumbel(size=scores.shape))
        if self._hold:  # steady pushes go where jitter never does
            held = self._held[rows]
            keeps = (rng.random((len(rows), 1)) < self._hold) & (held != 0)
            self._held[rows] = draws = np.where(keeps, held, draws)
        if self._is_paired:
            draws = _mirrored(draws, mix(self._leader[rows.world], rows.agent))
        center, size = self.range
        means = (scores - center) / size
        sample = means + self.noise * draws
        return np.stack([means, sample], axis=1), center + size * sample

    def adapt(self, samples: Array, advantages: Array, progress: float) -> None:
        """`samples` are as `sample` gave them, and the advantages are standardised."""
        self._hold = max(_HOLD * self._is_sparse * (1 - progress / _HOLDING), self._least_hold)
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


def _mirrored(draws: Array, pairs: Array) -> Array:
    """The second row with the same entry in `pairs` gets minus the first one's draws."""
    _, firsts, pair = np.unique(pairs, return_index=True, return_inverse=True)
    mirrored: Array = -draws[firsts[pair]]
    mirrored[firsts] = draws[firsts]
    return mirrored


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
