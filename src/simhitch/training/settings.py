"""How to train. A setting that is not given follows from the source."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from simhitch.contract import InputError, Spec, unknown
from simhitch.encoding.codec import ActionCodec, width
from simhitch.loading.user_code import check_count
from simhitch.training.warmup import Warmup

OWN = "simhitch"
"""The name of the default learner, among the libraries."""
ALGORITHMS = ("ppo", "sac", "dqn")

QUICK = 2e-3
"""Seconds a decision. Below this, learning costs more than simulating does."""
SLOW = 2e-2
"""Seconds a decision. Above this, a gradient step for every decision is cheap."""

_MOST_NUMBERS = 2**27  # of stored observations: half a gigabyte
FEWEST_UPDATES = 40
_FEWEST_STEPS_A_ROLLOUT = 32  # for each agent, so that advantages can look ahead
_SMALLEST_MINIBATCH = 64


@dataclass(frozen=True)
class Settings:
    algo: str = "ppo"
    steps: int = 400_000
    """Decisions to learn from, of all agents in all worlds."""
    stop_early: bool = False
    """Whether the run ends when learning has levelled off, so that `steps` is a first guess."""
    worlds: int = 32
    warmup: int = 2048
    """Random decisions at the start, which show how large the numbers are."""
    learn_scaling: bool = True
    """Whether rewards, and fields that declare no scale, are scaled by experience."""
    memory: bool | None = False
    """Whether the policy reads its past. None for where that pays."""
    twin: bool | None = None
    """Whether to collect, fit a twin, train in it, and repeat. None for where steps are few."""
    hidden: tuple[int, ...] = (64, 64)
    learning_rate: float = 1e-3
    """PPO's and DQN's fall linearly to zero."""
    gamma: float = 0.99
    rollout: int = 4096
    """Decisions between two of PPO's updates, all worlds together."""
    epochs: int = 6
    minibatches: int = 8
    gae_lambda: float = 0.95
    clip_range: float = 0.2
    entropy: float = 0.0
    log_std: float = -0.5
    """Of PPO's first exploration noise, where an action's range is -1 to 1."""
    repeats: int = 1
    """PPO: so many worlds play the same episode, so that its luck can be told from the actions."""
    grow_episodes: bool = False
    """PPO: whether episodes are cut short at first."""
    buffer_size: int = 1_000_000
    """SAC and DQN: decisions kept for replay."""
    batch_size: int = 256
    replays: float = 1.0
    """SAC and DQN: gradient steps for each decision."""

    def in_use(self) -> dict[str, Any]:
        """The settings that this algorithm reads."""
        unused = _OFF_POLICY_ONLY if self.algo == "ppo" else _PPO_ONLY
        return {name: value for name, value in vars(self).items() if name not in unused}

    def warmup_range(self) -> tuple[int, int]:
        """The fewest and most decisions of the warm-up. PPO's goes on to see an episode end."""
        most = (
            min(self.steps // 10, 10 * self.warmup) if self.algo == "ppo" and not self.twin else 0
        )
        return self.warmup, max(self.warmup, most)


_NAMES = [each.name for each in dataclasses.fields(Settings)]
_PPO_ONLY = (
    *("rollout", "epochs", "minibatches", "gae_lambda", "clip_range", "entropy", "log_std"),
    *("repeats", "grow_episodes"),
)
_OFF_POLICY_ONLY = ("buffer_size", "batch_size", "replays")
_FRACTIONS = ("gamma", "gae_lambda")
_OFF_POLICY = {"steps": 20_000, "worlds": 1, "warmup": 500, "hidden": (128, 128)}
_BY_ALGORITHM: Mapping[str, Mapping[str, Any]] = {
    "ppo": {},
    "sac": _OFF_POLICY,
    "dqn": {**_OFF_POLICY, "steps": 50_000, "replays": 0.5, "gamma": 0.98, "learning_rate": 2e-3},
}
_OWN: Mapping[str, Any] = {
    "steps": 500_000,
    "stop_early": True,
    "worlds": 64,
    "memory": None,
    "learning_rate": 3e-3,
    "rollout": 2048,
    "epochs": 4,
    "gae_lambda": 0.9,
    "entropy": 0.05,
    "log_std": -0.9,
}
_BATCHED = {"steps": 2_000_000, "worlds": 256, "rollout": 16_384, "epochs": 4, "minibatches": 16}
_OWN_BATCHED = {"steps": 1_200_000, "worlds": 256, "rollout": 8192, "epochs": 3, "minibatches": 16}
_FRUGAL = {"steps": 100_000, "worlds": 8, "rollout": 1024, "epochs": 10, "warmup": 512}
_CHEAP_BATCH = 32  # a source with so many is plain objects in this process, so more cost little


def choose_settings(
    spec: Spec,
    seconds: float,
    given: Mapping[str, Any],
    workers: int = 0,
    library: str = OWN,
    budget: float = math.inf,
) -> Settings:
    """Settings for a simulator that takes `seconds` for each decision, with `budget` seconds.

    What the user has `given` comes first, and then the defaults of the simulator's author.
    """
    given, authored = checked_settings(given), _authored(spec)
    algo = given.get("algo") or authored.get("algo")
    algo = algo or (_algorithm_for(spec, seconds) if library == "sb3" else "ppo")
    if objection := _objection(algo, spec):
        raise InputError(f"{algo} cannot train {spec.name}: {objection}; use --algo ppo")
    if algo != "ppo" and library != "sb3":
        raise InputError(f"--with {library} trains with ppo, not {algo}; use --with sb3")
    if algo != authored.get("algo", "ppo"):
        authored = {name: value for name, value in authored.items() if name == "gamma"}
    chosen = dict(_OWN if library == OWN else _BY_ALGORITHM[algo])
    if algo == "ppo" and seconds > QUICK:
        chosen |= _FRUGAL | ({"steps": 30_000, "rollout": 512} if seconds > SLOW else {})
    elif (
        algo == "ppo" and spec.batch * (spec.agent_count or 1) >= 256 and spec.batch > _CHEAP_BATCH
    ):
        chosen |= _OWN_BATCHED if library == OWN else _BATCHED
        if not spec.simultaneous:  # one event's decision does little, and so shows little
            chosen["steps"] = _BATCHED["steps"]
    if seconds > QUICK and math.isfinite(budget):
        chosen["steps"] = max(min(int(budget / seconds) * max(workers, 1), _OWN["steps"]), 1)
    chosen |= {**authored, **({"stop_early": False} if "steps" in given else {}), **given}
    chosen["algo"] = algo
    settings = Settings(**chosen)
    if settings.memory and library != OWN:
        raise InputError(f"--with {library} learns no memory; leave out --with and --algo")
    return dataclasses.replace(settings, **_sizes(settings, spec, given, workers))


def fitted_settings(
    settings: Settings, warmup: Warmup, given: Mapping[str, Any], library: str
) -> Settings:
    """With what the warm-up has shown: how long an agent lives, and how seldom rewards come."""
    if settings.algo != "ppo":
        return settings
    spec, lifetime = warmup.spec, warmup.lifetime
    is_continuous = not any(ActionCodec(role.action).discrete for role in spec.roles.values())
    horizon = 100 if lifetime is None else max(lifetime / (3 if is_continuous else 2), 10)
    fitted: dict[str, Any] = {"gamma": 1 - 1 / min(horizon, max(100, 5 * math.sqrt(horizon)))}
    if library == OWN and warmup.is_sparse:
        rollout = min(4 * settings.rollout, max(settings.rollout, settings.steps // FEWEST_UPDATES))
        fitted = {
            "gamma": 1 - 1 / (4 * warmup.reward_interval),
            "log_std": 0.0,
            "rollout": rollout,
            "minibatches": settings.minibatches * rollout // settings.rollout,
            "worlds": min(settings.worlds, 16),
        }
    elif library == OWN:
        fitted["grow_episodes"] = spec.agents is not None and spec.simultaneous
        if is_continuous and settings.worlds >= 16:
            # With the luck taken out, advantages can look further: most of all, towards a limit.
            fitted |= {"repeats": 2, "gae_lambda": 0.95 if spec.limits else 0.92}
    fixed = given.keys() | _authored(spec).keys()
    return dataclasses.replace(settings, **{k: v for k, v in fitted.items() if k not in fixed})


def _authored(spec: Spec) -> dict[str, Any]:
    return checked_settings({k: v for k, v in spec.training.items() if k != "options"})


def checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _checked(name, value) for name, value in given.items()}


def _checked(name: str, value: Any) -> Any:
    if name not in _NAMES:
        raise unknown("setting", name, _NAMES)
    default = getattr(Settings, name)
    if name == "algo":
        if str(value).lower() not in ALGORITHMS:
            raise unknown("algorithm", value, ALGORITHMS)
        return value.lower()
    if name == "hidden":
        sizes = value if isinstance(value, list | tuple) else [value]
        return tuple(check_count("each size in hidden", size, most=8192) for size in sizes)
    if name in ("memory", "twin") and value is None:
        return None
    if isinstance(default, bool | None):
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return value
    if isinstance(default, int):
        return check_count(name, value)
    low, high = -math.inf if name == "log_std" else 0, 1 if name in _FRACTIONS else math.inf
    if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
        raise InputError(f"{name} must be a number from {low} to {high}, not {value!r}")
    return float(value)


def _algorithm_for(spec: Spec, seconds: float) -> str:
    if seconds > SLOW and spec.agent_count == 1:
        (role,) = spec.roles.values()
        # Not DQN, which cannot learn with masks: nothing in a spec says that there are none.
        if not ActionCodec(role.action).choices and not _objection("sac", spec):
            return "sac"
    return "ppo"


def _objection(algo: str, spec: Spec) -> str | None:
    for role in spec.roles.values():
        codec = ActionCodec(role.action)
        if algo == "dqn" and not (codec.discrete and len(codec.counts) == 1):
            return "it needs an action that is one Choice"
        if algo == "sac" and codec.discrete:
            return "it needs continuous actions"
        if algo == "sac" and any((abs(end) != 1).any() for end in codec.bounds()):
            return "it needs a lower and a higher bound on every action"
    return None


def _sizes(
    settings: Settings, spec: Spec, given: Mapping[str, Any], workers: int
) -> dict[str, Any]:
    """The sizes that were not given, shrunk to fit the number of steps and the memory."""
    widest = max(sum(map(width, role.observation.values())) for role in spec.roles.values())
    room = max(_MOST_NUMBERS // widest, _SMALLEST_MINIBATCH)
    acting = (spec.agent_count or 1) if spec.simultaneous else 1
    rollout = given.get("rollout") or min(
        settings.rollout,
        room,
        max(settings.steps // FEWEST_UPDATES, 4 * _SMALLEST_MINIBATCH),
    )
    most_worlds = max(
        spec.batch * (1 + (spec.batch == _CHEAP_BATCH)), spec.training.get("worlds", 1)
    )
    worlds = min(settings.worlds, most_worlds, rollout // (_FEWEST_STEPS_A_ROLLOUT * acting))
    sizes = {
        "rollout": rollout,
        "worlds": max(worlds, workers, 1),
        "minibatches": max(min(settings.minibatches, rollout // _SMALLEST_MINIBATCH), 1),
        "warmup": max(min(settings.warmup, room, settings.steps // 10), 1),
        "buffer_size": min(settings.buffer_size, settings.steps, room // 2),
    }
    return {name: size for name, size in sizes.items() if name not in given}
