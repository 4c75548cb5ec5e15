"""Where an episode's randomness comes from."""

from collections.abc import Iterator

from simhitch.checking.drivers.base import RAW
from simhitch.checking.findings import Finding, counted
from simhitch.checking.inspection.locations import Location, definition, drawing
from simhitch.checking.playing import generators, policies
from simhitch.checking.playing.episodes import Episode, Plan
from simhitch.checking.playing.harness import divergence
from simhitch.checking.rule import Rule

_UNSEEDED = Plan(policies.RANDOM, 5, 25, seeded=False, pinned=False)
_REPEATS = 20
_SAME_STEPS = 50


class SeedIgnored(Rule):
    """The same seed and actions do not give the same episode.

    No fault can be replayed, and no two controllers can be compared on equal terms. The generator
    at fault is found by changing each in turn.
    """

    kind = "seed-ignored"
    severity = "warning"
    bad = "noise = np.random.normal()"
    fix = """
        super().reset(seed=seed)  # in reset()
        noise = self.np_random.normal()
    """
    mending = "They give each world its own, seeded copy of the global generators."
    tries = "played the same seeds twice, with every other source of randomness changed"
    order = 2

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        found = harness.unseeded
        if found is None or (harness.unrepeatable and harness.shared_changes()):
            return
        names = (
            () if harness.unrepeatable else (*harness.main.generators(), generators.CONSTRUCTION)
        )
        culprits = [name for name in names if harness.replay_opening(name)]
        cause = f"it depends on {' and '.join(map(_told, culprits))}" if culprits else ""
        layers = harness.inner, *harness.wrappers.values()
        locations = [drawing(layer, name) for name in culprits for layer in layers]
        locations += map(harness.assignment, culprits)
        yield self.finding(
            "step" if found.step else "reset",
            f"the same seed gives a different {found.what}{'; ' * bool(cause)}{cause}",
            found.episode,
            found.step,
            location=next(filter(None, locations), None),
            mended=bool(culprits) and set(culprits) <= generators.GLOBAL.keys(),
        )


class FixedReseed(Rule):
    """A reset without a seed applies a constant or a remembered one.

    Learners seed only the first reset. Every later episode then replays the same draws, and the
    policy learns that one episode by heart.
    """

    kind = "fixed-reseed"
    apis = RAW
    bad = 'self.rng = np.random.default_rng(self.config["seed"])  # in reset()'
    fix = """
        super().reset(seed=seed)  # seeds self.np_random only when a seed is given
        goal = self.np_random.uniform(-1, 1)
    """
    mending = "They give every episode a seed of its own, which helps if that seed is used."
    tries = "reset many times without a seed"
    order = 2

    def experiment(self) -> Iterator[Finding]:
        harness = self.harness
        harness.play(_UNSEEDED._replace(seeded=True, steps=1))
        first = harness.play(_UNSEEDED)
        if first.failure or any(harness.replay(first) for _ in range(_REPEATS)):
            return
        seeds_matter = self._seeds_matter(first)
        location, seed = self._fixed_seed(first) or (None, None)
        if location or seeds_matter:
            cause = f": reset() applies the seed {seed} each time" if location else ""
            yield self.finding(
                "reset",
                f"{_REPEATS} resets without a seed all replay the same random draws{cause}",
                first,
                location=location or definition(harness.inner, "reset"),
                mended=seeds_matter,
            )

    def _fixed_seed(self, first: Episode) -> tuple[Location, int] | None:
        """A seed that every reset applies, if the episode depends on it."""
        applied, differs = [], False
        for shift in (1, 2, 3):
            with generators.seeds_shifted(self.harness.inner, shift) as seen:
                run = self.harness.begin(_UNSEEDED, perturbed=True)
                while not (found := divergence(first, run)) and self.harness.advance(run):
                    pass
            applied.append(seen)
            differs = differs or bool(found and not found.failed)
        return min(set.intersection(*applied), default=None) if differs else None

    def _seeds_matter(self, first: Episode) -> bool:
        """Whether most seeds give another episode, so that 20 alike are no accident."""
        differing = 0
        for seed in range(100, 108):
            self.harness.begin(_UNSEEDED._replace(seed=seed, seeded=True))
            differing += bool(self.harness.replay(first))
        return differing >= 4


class SameStart(Rule):
    """Every seed gives the same episode.

    A policy can then learn one course by heart, and a comparison rests on one episode. A puzzle may
    be meant so.
    """

    kind = "same-start"
    severity = "note"
    bad = "self.level = 0.5  # in reset()"
    fix = "self.level = self.np_random.uniform(0.3, 0.7)  # and draw the disturbances too"
    explained_by = ("fixed-reseed", "state-leak", "obs-constant", "goal-unobserved", "crash")
    tries = "played the same actions under many seeds"
    order = 8

    def experiment(self) -> Iterator[Finding]:
        first = max(self.harness.opening, key=lambda each: each.steps)
        if first.failure or not first.levels or len(first.spaces) > 1:
            return
        script, steps = policies.scripted("random", first.levels), min(first.steps, _SAME_STEPS)
        seeds = range(100, 100 + _REPEATS)
        if not any(self.harness.replay(first, policy=script, seed=s, steps=steps) for s in seeds):
            message = f"{_REPEATS} seeds all give the same {counted(steps, 'step')}"
            yield self.finding("reset", f"{message} for the same actions", first)


def _told(generator: str) -> str:
    if generator in generators.GLOBAL:
        return f"the global {generator}"
    if generator == generators.CONSTRUCTION:
        return "unseeded draws in __init__"
    return (
        generator
        if generator == generators.ENTROPY
        else f"{generator}, which reset() does not seed"
    )
