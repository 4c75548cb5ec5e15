"""What carries over from one episode, or one instance, to another."""

import copy
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from itertools import count
from types import FunctionType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from simhitch.checking.drivers.base import RAW
from simhitch.checking.findings import Finding, Severity
from simhitch.checking.guard import Call, CallFailedError
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import attribute, class_definition, definition
from simhitch.checking.playing import generators, policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import Divergence, NotTriedError, divergence
from simhitch.checking.playing.rollout import Instance
from simhitch.checking.rule import Rule

_REPLAYED_STEPS = 400
_NEXT_EPISODES, _NEXT_STEPS = 12, 50
_INTERLEAVED = (Plan(policies.RANDOM, 0, 30), Plan(policies.HIGHEST, 1, 40))
_RIVAL_PACE = 2
_WRAPPER_FIX = """
    env = MyEnv()  # without the wrapper: simhitch's train scales values, and saves the scales
    # or make the wrapper's reset() clear all that it has gathered
"""


class StateLeak(Rule):
    """An episode depends on what the same instance did before `reset`.

    Training then sees episodes that no fresh instance gives, and evaluation disagrees with it. A
    leak that only changes a start now and then, and is gone in the next episodes, is a warning.
    """

    kind = "state-leak"
    bad = """
        def __init__(self):
            self.day = 0
    """
    fix = """
        def reset(self, *, seed=None, options=None):
            self.day = 0  # and everything else that step() changes
    """
    tries = "played episodes of a used instance again on fresh ones"

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        harness.require_repeatable()
        for episode in self._chosen():
            with harness.fresh() as instance:
                found = harness.replay(episode, instance, steps=min(episode.steps, _REPLAYED_STEPS))
            if found:
                is_passing = not (found.step or harness.factory.outside) and self._passes(episode)
                harness.always_fresh = True
                yield self._found(episode, found, "warning" if is_passing else "error")
                return

    def _passes(self, episode: Episode) -> bool:
        """Whether many of the episodes that follow it are as a fresh instance's."""
        harness, alike = self.harness, 0
        earlier = harness.episodes[: harness.episodes.index(episode) + 1]
        with suppress(NotTriedError), harness.fresh() as used:
            for each in (e for e in earlier if e.driver is episode.driver):
                harness.play(each.plan, used)
            for seed in range(_NEXT_EPISODES):
                following = harness.play(Plan(policies.RANDOM, seed, _NEXT_STEPS), used)
                with harness.fresh() as instance:
                    alike += not harness.replay(following, instance)
        return alike >= _NEXT_EPISODES / 3

    def _found(self, episode: Episode, found: Divergence, severity: Severity) -> Finding:
        paths, hint = self._cause(episode.plan)
        is_wrapper = bool(paths) and not paths[0].startswith("self")
        return self.finding(
            paths[0] if paths else "reset",
            f"{found.what} differs between a used instance and a fresh one"
            + (f"; {hint.format(', '.join(paths[:3]))}" if paths else ""),
            episode,
            found.step,
            location=(self.harness.assignment(paths[0]) if paths else None)
            or definition(self.harness.inner, "reset"),
            fix=_WRAPPER_FIX if is_wrapper else self.fix,
            severity=severity,
        )

    def _chosen(self) -> list[Episode]:
        """Early ones, those that follow the long ones, and the last."""
        used = [each for each in self.harness.episodes if each.used and each.plan.seeded]
        long_ones = [each for each in used[len(self.harness.opening) :] if each.steps > 2]
        chosen = *used[:4], *long_ones[:6], *long_ones[-2:], *used[-2:]
        return list({id(each): each for each in chosen}.values())

    def _cause(self, plan: Plan) -> tuple[list[str], str]:
        """What a used instance holds after a reset that a fresh one does not, and words for it.

        What `reset` does set may differ only in consequence, so it is the last to be blamed.
        """
        harness = self.harness
        with harness.fresh() as instance:

            def prints() -> dict[str, Any]:
                return state.fingerprints(state.held(instance.env))

            made = instance.generators()
            harness.begin(plan, instance)
            fresh = prints()
            harness.play(harness.opening[0].plan._replace(steps=_REPLAYED_STEPS), instance)
            before, earlier = prints(), instance.generators()
            harness.begin(plan, instance)
            used, later = prints(), instance.generators()
        differing = [path for path in state.changed(fresh, used) if path in fresh]
        differing = list(dict.fromkeys(path.partition("[<")[0] for path in differing))
        own = [path for path in differing if path.startswith("self")]
        kept = [path for path in later.keys() - made.keys() if earlier.get(path) is later[path]]
        causes = (
            (
                [path for path in own if before.get(path) == used.get(path) != fresh.get(path)],
                "reset() leaves {} as it was",
            ),
            (sorted(kept), "reset() makes the generator {} once, and never seeds it again"),
            (own, "after reset(), so does {}"),
            (differing, "a wrapper keeps {} from one episode to the next"),
        )
        return next((each for each in causes if each[0]), ([], ""))


class SharedState(Rule):
    """Two instances in one process affect each other.

    One instance works, and a vector of them is quietly wrong. The usual causes are a class
    attribute, a mutable default argument, a global variable, and seeding a global generator.
    """

    kind = "shared-state"
    bad = """
        def __init__(self, stores={"wood": 0}):
            self.stores = stores
    """
    fix = """
        def __init__(self, stores=None):
            self.stores = dict(stores or {"wood": 0})  # each instance's own, generators too
    """
    mending = "They give each world its own copy of the global generators."
    tries = "played two instances by turns"
    order = 1

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        if harness.factory.outside:
            raise NotTriedError("it does not run in the caller's Python")
        try:
            is_repeatable = not harness.unrepeatable
        except NotTriedError:
            if not harness.is_singleton:
                raise
            yield self.finding(
                "class", "the factory gives the same instance every time", mended=False
            )
            return
        if not is_repeatable and harness.shared_changes() and harness.unrepeatable:
            yield self._found(harness.unrepeatable, "on a second instance")
            return
        harness.require_repeatable()
        if found := self._interleave(lambda instance: instance.shared_generators):
            yield self._found(found, "when another instance runs beside it")
        elif not harness.unseeded and (found := self._interleave(lambda instance: {})):
            yield self.finding(
                "reset",
                "reset() seeds a generator that all instances share, so their draws mix",
                found.episode,
                found.step,
                location=definition(harness.inner, "reset"),
                mended=not self._interleave(lambda instance: generators.GLOBAL),
                fix="self.np_random.uniform(low, high)  # after super().reset(seed=seed)",
            )

    def _interleave(self, kept: Callable[[Instance], dict[str, Any]]) -> Divergence | None:
        """`kept` gives the generators that the rival is not allowed to move."""
        harness = self.harness
        for plan in _INTERLEAVED:
            with harness.fresh() as alone:
                reference = harness.play(plan, alone)
            for order in (1, -1):
                with harness.fresh() as first, harness.fresh() as second:
                    watched, rival = (first, second)[::order]
                    run, rival_steps = harness.begin(plan, watched), self._steps(rival)
                    while not (found := divergence(reference, run)) and run.going:
                        held = kept(watched)
                        with generators.preserved(held) if held else nullcontext():
                            for _ in range(_RIVAL_PACE):
                                next(rival_steps, None)
                        if not harness.advance(run) and not run.episode.failure:
                            harness.require_time()
                    if found:
                        return found
        return None

    def _steps(self, instance: Instance) -> Iterator[None]:
        for seed in count(100):
            run = self.harness.begin(Plan(policies.RANDOM, seed, 50), instance, perturbed=True)
            yield
            while self.harness.advance(run):
                yield
            if run.episode.failure:
                return

    def _found(self, found: Divergence, when: str) -> Finding:
        shared = self.harness.shared_changes()
        hint = f"; all instances share {', '.join(shared[:3])}" if shared else ""
        return self.finding(
            shared[0] if shared else "class",
            f"{found.what} comes out differently {when}{hint}",
            found.episode,
            found.step,
            location=class_definition(self.harness.inner),
            mended=False,
        )


class Unpicklable(Rule):
    """The environment cannot be pickled or deep-copied.

    SuperSuit, planners and some worker pools make their copies that way. Locks, open files,
    generators and lambdas are the usual causes.
    """

    kind = "unpicklable"
    severity = "warning"
    apis = RAW
    bad = "self.events = queue.Queue()"
    fix = "self.events = collections.deque()  # or leave it out in __getstate__"
    mending = "Given a class or a factory, they make each world anew."

    def review(self) -> Iterator[Finding]:
        inner = self.harness.main.inner
        if cause := self._refusal(inner):
            where = "self"
            for path, value, *_ in list(state.held(inner))[1:]:
                if path.count(".") == 1 and "[" not in path and self._refusal(value, inner):
                    where = path
                    break
            yield self.finding(
                where,
                f"{where} cannot be pickled or copied: it {cause}",
                location=attribute(inner, where) or class_definition(inner),
                seen=cause,
            )

    def _refusal(self, value: Any, owner: Any = None) -> str | None:
        def both() -> None:
            _Pickler(io.BytesIO(), owner).dump(value)
            copy.deepcopy(value, {id(owner): owner})

        try:
            self.harness.guard.call(Call("pickle", maybe_illegal=True), both)
        except CallFailedError as error:
            return error.failure.cause
        return None


class _Pickler(pickle.Pickler):
    """Passes over classes and named functions: where those can be found is no fault of theirs."""

    def __init__(self, file: io.BytesIO, owner: Any) -> None:
        super().__init__(file)
        self._owner = owner

    def persistent_id(self, value: Any) -> int | None:
        is_named = isinstance(value, FunctionType) and "<" not in value.__qualname__
        is_owner = value is self._owner and value is not None
        return 0 if is_named or is_owner or isinstance(value, type | EnvSpec) else None
