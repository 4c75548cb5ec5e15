"""What the adapters put right in an environment's results, without changing its problem.

Each function takes `mended`, which tells the user.
"""

import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from simhitch.contract import SimulatorError
from simhitch.sources.conventions import TIME_LIMIT_KEYS, timed_out
from simhitch.sources.spaces import Spaces, space_kind
from simhitch.stepping.worlds import Record

Mended: TypeAlias = Callable[[str], None]

FOUR_VALUES = (
    "step() returns four values, as in old gym; `done` counts as a time limit where info"
    f" sets {' or '.join(map(repr, TIME_LIMIT_KEYS))}, and otherwise as a true ending"
)


def with_info(result: Any, space: Any, mended: Mended) -> tuple[Any, Any]:
    """What `reset` returned, as an observation from `space` and an info."""
    if not _has_info(result, space):
        mended("reset() returns no info, as in old gym; it is adapted")
        return result, {}
    observation, info = result
    return observation, info


def five_values(result: Any, mended: Mended) -> tuple[Any, ...]:
    """What `step` returned, with an old `done` told apart. Flags may be dicts by agent."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise SimulatorError(f"step() returned {reprlib.repr(result)}, not four or five values")
    if len(result) == 5:
        return tuple(result)
    mended(FOUR_VALUES)
    observation, reward, done, info = result
    if isinstance(done, Mapping):
        return (
            observation,
            reward,
            *_by_cause(done, info if isinstance(info, Mapping) else {}),
            info,
        )
    return observation, reward, *((False, done) if timed_out(info) else (done, False)), info


def own_reward(reward: Any, mended: Mended) -> Any:
    """A reward in an array or a list: one number, or else a copy, for a task to weigh."""
    if np.ndim(reward) and np.size(reward) == 1:
        mended("the reward is an array of one number, so that number is taken")
        return np.ravel(reward)[0]
    return np.array(reward)


def note_conversions(
    spaces: Spaces, earlier: Any, earlier_record: Record, observation: Any, mended: Mended
) -> None:
    """Says what `Spaces.read` puts right, from two observations in a row and its last record."""
    before = spaces.parts(earlier)
    for name, value in spaces.parts(observation).items():
        due = getattr(space := spaces.leaves[name], "dtype", None)
        is_array = isinstance(value, np.ndarray) and space_kind(space) == "Box"
        if is_array and due is not None and value.dtype != due:
            mended(f"{name!r} is {value.dtype} in a {np.dtype(due)} space, so it is converted")
        if not np.array_equal(*map(np.nan_to_num, (before[name], earlier_record[name]))):
            mended(f"{name!r} reuses one buffer, so it is copied")


def _has_info(result: Any, space: Any) -> bool:
    """Whether it is (observation, info), and not an observation that is such a pair."""
    if not (isinstance(result, (tuple, list)) and len(result) == 2):
        return False
    info = result[1]
    if not isinstance(info, (dict, Mapping)):  # the first is much quicker to tell
        return info is None or space is None
    if not info or space_kind(space) not in ("Tuple", "list", "tuple"):
        return True
    last = getattr(space, "spaces", space)[-1]
    return space_kind(last) != "Dict" or set(last.spaces) != set(info)


def _by_cause(dones: Mapping[Any, Any], infos: Mapping[Any, Any]) -> tuple[Any, Any]:
    """A `done` that has no info of its own, such as RLlib's `__all__`, goes by the others'."""
    any_timed_out = any(map(timed_out, (infos, *infos.values())))
    terminated, truncated = {}, {}
    for each, done in dones.items():
        is_cut = timed_out(infos[each]) or timed_out(infos) if each in infos else any_timed_out
        terminated[each], truncated[each] = (False, done) if is_cut else (done, False)
    return terminated, truncated
