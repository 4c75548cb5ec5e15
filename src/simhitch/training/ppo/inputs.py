"""What the networks read: scaled fields, and a memory where that pays."""

import numpy as np

from simhitch.contract import Array, Values
from simhitch.policy import Network, RolePolicy
from simhitch.stepping.ledger import Transitions
from simhitch.training.advantages import joined
from simhitch.training.architecture import has_branch
from simhitch.training.learner import Problem, State, part, prefixed
from simhitch.training.markov import is_alone, useful_lags
from simhitch.training.memory import Lags, flat_codec, lag_chains, make_memory
from simhitch.training.scaling import warmed_scaler
from simhitch.training.warmup import Warmup

_CLIP = 1e6  # whitening does the fine scaling; this only keeps the numbers finite
_EARLY = 16  # steps of an episode, before a plant under random actions has run away
_REVIEWS = 0.1, 0.25  # when a policy with no memory is looked at again, as shares of the run
_REVIEWED_ROWS = 6000


class Inputs:
    """The scaling is fixed after the warm-up, because the memory holds scaled values."""

    def __init__(self, name: str, problem: Problem, warmup: Warmup) -> None:
        self._name, self._spec, self._settings = name, problem.spec, problem.settings
        self.role = role = problem.spec.roles[name]
        self._scaler = warmed_scaler(warmup, name, self._settings.learn_scaling, _EARLY)
        if problem.state is not None:
            self._scaler.restore(part(f"{name}/scaler", problem.state))
        self._scaling = self._scaler.codec().scaling
        self.present = flat_codec(role, {}).width
        # Agents that share a policy may be deployed in other numbers, and then see other sizes.
        has_scales = any(getattr(each, "scale", None) is not None for each in role.columns.values())
        self.is_whitened = self._settings.learn_scaling and not (
            has_scales and self._spec.agent_count != 1 and self._spec.simultaneous
        )
        state = part(name, problem.state or {})
        usual = warmup.ranges[name].physical(warmup.useful.center) if warmup.useful else None
        self._usual_action = state.get("usual action", usual)
        stored = state.get("lags")
        self._lags = self._choose(warmup) if stored is None else tuple(stored.tolist())
        self.memory = make_memory(role, self._scaling, self._lags, self._usual_action)
        is_open = self._settings.memory is None and not self._lags and is_alone(self._spec)
        self._reviews = list(_REVIEWS) if is_open else []
        self._recent: list[Transitions] = []

    @property
    def flat(self) -> int:
        """How many inputs pass through no branch."""
        return self.present + (self.memory.size - 1 if self.memory else 0)

    def policy(self, network: Network) -> RolePolicy:
        sample_time = self._spec.sample_time
        return RolePolicy(self.role, self._scaling, _CLIP, network, self.memory, sample_time)

    def split(self, inputs: Values, state: Array) -> tuple[Array, dict[str, Array]]:
        """The flat inputs, and those of each branch."""
        fields = self.role.observation
        branched = {name: _trimmed(x) for name, x in inputs.items() if has_branch(fields[name])}
        flat = [x for name, x in inputs.items() if name not in branched]
        return np.hstack([*flat, state[:, 1:]]), branched

    def is_under_review(self, progress: float) -> bool:
        """If so, each memo must hold its observation and action, as `play` remembers them."""
        return bool(self._reviews) and self._reviews[0] <= progress < 2 * _REVIEWS[-1]

    def review(self, batch: Transitions) -> bool:
        """Whether a memory is added now. Random play can drown what matters to a good policy, such
        as a sensor's noise, so the policy's own play is looked at too.
        """
        self._recent.append(batch)
        if sum(len(each.outcome) for each in self._recent) < _REVIEWED_ROWS:
            return False
        recent, self._recent, self._reviews = joined(self._recent), [], self._reviews[1:]
        if lags := useful_lags(self._spec, self._name, recent, self._settings.repeats):
            self._lags, self._reviews = lags, []
            self.memory = make_memory(self.role, self._scaling, lags, self._usual_action)
        return bool(lags)

    def state(self) -> State:
        state = prefixed("scaler", self._scaler.state()) | {"lags": np.array(self._lags, float)}
        return state if self._usual_action is None else state | {"usual action": self._usual_action}

    def _choose(self, warmup: Warmup) -> Lags:
        spec, batch, wanted = self._spec, warmup.experience.get(self._name), self._settings.memory
        if wanted is False:
            return ()
        # What is not measured would leave an offset from a set point.
        wanted = wanted or bool(self.role.loops and (spec.hidden or spec.uncertain))
        lags = useful_lags(spec, self._name, batch) if batch else ()
        return lags or (lag_chains(self.role)[0] if wanted else ())


def _trimmed(x: Array) -> Array:
    """A Set without its empty slots, to a power of two so that few shapes are compiled."""
    if x.ndim == 4:
        return x
    used = int(x[..., 0].any(axis=0).sum())
    return x[:, : 1 << max(used - 1, 0).bit_length()]
