"""Tells which wrapper, if any, a fault in an episode comes from."""

import dataclasses

from simhitch.checking.findings import Finding
from simhitch.checking.inspection import state
from simhitch.checking.inspection.locations import class_location, returning
from simhitch.checking.inspection.values import difference
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.rule import Rule


def attributed(finding: Finding, rule: Rule, episode: Episode) -> Finding:
    """The finding, moved to the innermost wrapper that shows it if what that wraps does not."""
    harness, layers = rule.harness, state.layers(episode.driver.env)
    usual = returning(harness.inner, "step" if finding.step else "reset")
    if finding.step is None or (finding.file, finding.line) != (usual or (None, None)):
        return finding
    plan, inside = episode.plan._replace(steps=finding.step + 1), None
    for depth in reversed(range(len(layers))) if len(layers) > 1 else ():
        with harness.fresh() as instance:
            instance.driver.env = state.layers(instance.env)[depth]
            played = harness.play(plan, instance)
            is_shown = any(each.where == finding.where for each in rule.watch(played))
        if is_shown:
            is_cleared = inside and (finding.step <= 1 or _same_course(inside, played))
            return _moved(finding, layers[depth]) if is_cleared else finding
        inside = played
    return finding


def _same_course(one: Episode, other: Episode) -> bool:
    """If a wrapper changes the course, what it wraps may just not have met its fault."""
    return any(
        difference(*([getattr(t, part) for t in each.timesteps] for each in (one, other))) is None
        for part in ("rewards", "observations")
    )


def _moved(finding: Finding, wrapper: object) -> Finding:
    method = "reward" if finding.where == "reward" else "observation"
    location = returning(wrapper, method) or returning(wrapper, "step" if finding.step else "reset")
    file, line = location or class_location(type(wrapper)) or (None, None)
    message = f"{finding.message}; it comes from the wrapper {type(wrapper).__name__}"
    return dataclasses.replace(finding, message=message, file=file, line=line)
