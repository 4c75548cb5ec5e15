"""The spaces themselves, and what a library makes of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from simhitch.checking.drivers.base import GYMNASIUM, RAW
from simhitch.checking.findings import Finding
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import definition
from simhitch.checking.inspection.values import step_to
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.playing.harness import Harness
from simhitch.checking.playing.leaves import ARRAY_KINDS
from simhitch.checking.rule import Rule
from simhitch.contract import Array
from simhitch.sources.spaces import space_children, space_kind

_FARTHEST = 3.0  # a new Gaussian policy has a deviation of 1
_NARROWEST = 0.2
_LIBRARIES = {"sb3": "Stable-Baselines3", "rllib": "RLlib's default modules"}


class ActionUnbounded(Rule):
    """A Box action has infinite bounds, or bounds whose difference overflows.

    Stable-Baselines3 refuses it, and whatever rescales actions makes NaN of them.
    """

    kind = "action-unbounded"
    bad = "self.action_space = Box(-np.inf, np.inf, (2,))"
    fix = "self.action_space = Box(-1, 1, (2,))  # and scale to the actuator's range in step()"

    def review(self) -> Iterator[Finding]:
        for agent, where, space in _boxes(self.harness, "action"):
            if _is_unbounded(space).any():
                seen = _range(space, _is_unbounded(space))
                message = f"{where} runs from {seen}, which is no usable range"
                yield _about(self, agent, where, message, seen=seen, declared="finite bounds")


class ActionUnnormalized(Rule):
    """A Box action's bounds are far from -1 to 1: beyond 3, wholly outside, or within 0.2.

    A new Gaussian policy acts near 0 with a deviation of 1, and Stable-Baselines3 clips without
    rescaling. The action then sticks at a bound, or covers little of its range.
    """

    kind = "action-unnormalized"
    severity = "warning"
    apis = RAW
    bad = "self.action_space = Box(10, 40, (1,))"
    fix = """
        self.action_space = Box(-1, 1, (1,))
        power = 25 + 15 * action  # in step()
    """
    mending = "They show a learner -1 to 1."

    def review(self) -> Iterator[Finding]:
        for agent, where, space in _boxes(self.harness, "action"):
            low, high = np.asarray(space.low, float), np.asarray(space.high, float)
            is_far = (np.maximum(-low, high) > _FARTHEST) | (low > 1) | (high < -1)
            is_narrow = (low < high) & (high < low + _NARROWEST * 0.999)
            if (odd := (is_far | is_narrow) & ~_is_unbounded(space)).any():
                seen = _range(space, odd)
                message = f"{where} runs from {seen}, far from the -1 to 1 that a new policy covers"
                yield _about(self, agent, where, message, seen=seen, declared="-1 to 1")


class MaskInvalid(Rule):
    """An action mask has the wrong size, or allows nothing to an agent that must act.

    A masked policy then puts out NaN, or picks a forbidden action. Masks are read from
    `action_mask` in the observation or info, and from an `action_masks` method.
    """

    kind = "mask-invalid"
    bad = "terminated = self.room == 0  # with some room left, nothing may fit"
    fix = """
        mask = self.sizes <= self.room  # one entry for each action
        terminated = not mask.any()  # or add an action that is always allowed
    """

    def watch(self, episode: Episode) -> Iterator[Finding]:
        for timestep in episode.timesteps:
            for agent, fault in timestep.mask_faults.items():
                message = f"the action mask {fault}"
                yield self.finding("action_mask", message, episode, timestep.step, agent=agent)
                return


class UnsupportedSpace(Rule):
    """With `--for`: a legal space that the library cannot take.

    Stable-Baselines3 takes no Tuple, no Dict within a Dict or as an action, no start other than 0
    (it sends 0, 1, 2 for -1, 0, 1, silently) and no MultiDiscrete of several dimensions. RLlib's
    default modules observe only a Box of one or three dimensions, and know no start and no
    MultiBinary action.
    """

    kind = "unsupported-space"
    apis = RAW
    bad = "self.action_space = Discrete(3, start=-1)"
    fix = """
        env = simhitch.to_gymnasium(Plant)  # one flat Box, and choices from 0
        # or declare that yourself: Discrete(3), and `move = action - 1` in step()
    """
    mending = "They flatten any nest of Box, Discrete, MultiDiscrete and MultiBinary."

    def review(self) -> Iterator[Finding]:
        if self.harness.library is None:
            return
        objection = _sb3_objection if self.harness.library == "sb3" else _rllib_objection
        for what in ("observation", "action"):
            named: list[str] = []
            for agent, where, space in _parts(self.harness, what):
                is_inside = where.startswith(tuple(named))
                if not is_inside and (seen := objection(what, space, where != f"{what}_space")):
                    named += f"{where}.", f"{where}["
                    message = (
                        f"{where} is {seen}, which {_LIBRARIES[self.harness.library]} cannot take"
                    )
                    is_known = space_kind(space) in (*ARRAY_KINDS, "Dict", "Tuple")
                    yield _about(self, agent, where, message, seen=seen, mended=is_known)


class ImageFormat(Rule):
    """With `--for sb3`: an image is not uint8 from 0 to 255 with a channel axis.

    Stable-Baselines3 then neither scales it nor gives it to a convolutional network.
    """

    kind = "image-format"
    severity = "warning"
    apis = RAW
    bad = "self.observation_space = Box(0, 255, (48, 48))"
    fix = "self.observation_space = Box(0, 255, (48, 48, 1), np.uint8)"

    def review(self) -> Iterator[Finding]:
        for agent, where, space in _boxes(self.harness, "observation"):
            is_bytes = space.dtype == np.uint8 and _spans(space, 0, 255)
            is_right = is_bytes and len(space.shape) == 3
            if self.harness.library == "sb3" and not is_right and _looks_like_image(space):
                seen = f"{space.dtype} from {_range(space, True)} with shape {space.shape}"
                declared = "uint8 from 0 to 255 with a channel axis"
                message = f"{where} is {seen}; an image must be {declared}"
                yield _about(self, agent, where, message, seen=seen, declared=declared)


class SpaceUnstable(Rule):
    """Asking for a space twice gives different objects, or different spaces.

    Seeding a space that is thrown away does nothing, and a learner is built from the first answer.
    """

    kind = "space-unstable"
    severity = "warning"
    apis = RAW
    bad = """
        def action_space(self, agent):
            return Discrete(3)
    """
    fix = """
        def action_space(self, agent):
            return self.action_spaces[agent]  # made once, in __init__
    """
    mending = "They ask once, which is enough if every answer is equal."

    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._first: dict[tuple[str, Any], Any] = {}

    def watch(self, episode: Episode) -> Iterator[Finding]:
        if not episode.used:
            self._first.clear()
        for agent in list(episode.spaces)[:20]:
            for what in ("observation", "action"):
                space, where = episode.driver.declared(what, agent), f"{what}_space"
                first = self._first.setdefault((what, agent), space)
                if space is not first and repr(space) != repr(first):
                    message = f"{where} changes from {first} to {space}"
                    yield _about(self, agent, where, message, seen=str(space), mended=False)
                elif space is not episode.driver.declared(what, agent):
                    yield _about(self, agent, where, f"{where} is a new object at every call")


def _about(rule: Rule, agent: Any, where: str, message: str, **details: Any) -> Finding:
    attribute = where.partition("_space")[0] + "_space"
    env = rule.harness.main.env
    space = getattr(env, attribute, None)
    owners = [each for each in state.layers(env) if getattr(each, attribute, None) is space]
    is_wrapper = rule.harness.api == GYMNASIUM and owners[-1] in state.wrappers(env).values()
    location = definition(owners[-1] if is_wrapper else rule.harness.inner, attribute)
    return rule.finding(where, message, agent=agent, location=location, **details)


def _parts(harness: Harness, what: str) -> Iterator[tuple[Any, str, Any]]:
    """Every agent's space, and every space inside it, outermost first."""

    def walk(agent: Any, where: str, space: Any) -> Iterator[tuple[Any, str, Any]]:
        yield agent, where, space
        for key, child in (space_children(space) or {}).items():
            yield from walk(agent, where + step_to(key), child)

    for agent, space in harness.spaces(what):
        yield from walk(agent, f"{what}_space", space)


def _boxes(harness: Harness, what: str) -> Iterator[tuple[Any, str, Any]]:
    return (each for each in _parts(harness, what) if space_kind(each[2]) == "Box")


def _is_unbounded(box: Any) -> Array:
    low, high = np.asarray(box.low), np.asarray(box.high)
    with np.errstate(all="ignore"):
        return np.asarray(~np.isfinite(high - low) | (high < low) | (high - low < 0))


def _range(box: Any, chosen: Any) -> str:
    """The bounds of the first chosen element."""
    first = np.broadcast_to(chosen, np.shape(box.low)).argmax()
    return f"{np.ravel(box.low)[first]:g} to {np.ravel(box.high)[first]:g}"


def _spans(box: Any, low: float, high: float) -> bool:
    return bool(np.all(box.low == low) and np.all(box.high == high))


def _looks_like_image(box: Any) -> bool:
    """Boards and windows of a time series have several axes too, but are small or not pixels."""
    shape: tuple[int, ...] = tuple(box.shape)
    has_pixels = box.dtype == np.uint8 or _spans(box, 0, 255)
    if len(shape) == 2:
        return min(shape) >= 8 if has_pixels else min(shape) >= 32 and _spans(box, 0, 1)
    if len(shape) != 3 or min(shape[0], shape[2]) > 4:
        return False
    return sorted(shape)[1] >= (8 if _spans(box, 0, 255) else 16)


def _sb3_objection(what: str, space: Any, is_inner: bool) -> str | None:
    kind = space_kind(space)
    if kind == "Dict":
        if what == "action":
            return "a Dict"
        return "a Dict within a Dict" if is_inner else None
    is_flat_only = kind == "MultiDiscrete" or (kind == "MultiBinary" and what == "action")
    if is_flat_only and len(space.shape) > 1:
        return f"a {kind} of shape {space.shape}"
    return _common_objection(space)


def _rllib_objection(what: str, space: Any, is_inner: bool) -> str | None:
    kind = space_kind(space)
    if what == "observation":
        if kind == "Box":
            return None if len(space.shape) in (1, 3) else f"a Box of shape {space.shape}"
        return f"a {kind}"
    if kind == "MultiBinary":
        return "a MultiBinary"
    return None if kind in ("Dict", "Tuple") else _common_objection(space)


def _common_objection(space: Any) -> str | None:
    kind = space_kind(space)
    if kind not in ARRAY_KINDS:
        return f"a {kind}"
    start = getattr(space, "start", 0)
    return f"a {kind} that starts at {start}" if np.any(start) else None
