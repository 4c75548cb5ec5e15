"""What the verdict says when its figures come from a twin, and not from the plant."""

import dataclasses

from simhitch.comparison import Comparison, Verdict, compare
from simhitch.comparison.summary import number, percent
from simhitch.policy import Policy
from simhitch.sources.source import Source
from simhitch.twin import OUTSIDE, twin_of

_MOST_OUTSIDE = 0.25  # of the steps. The twin's own disturbances take any policy out at times.


def with_doubts(
    verdict: Verdict, policy: Policy, comparison: Comparison, source: Source, seed: int
) -> Verdict:
    """Unchanged, unless the source is a twin."""
    if not (twin := twin_of(source.origin)):
        return verdict
    episodes, results = len(comparison["policy"].returns), []
    for model in range(twin.trained_in, len(twin.dynamics)):
        alone = Source(source.origin, {**source.options, "models": model, "caution": 0.0})
        results.append(compare(alone, {"policy": policy}, episodes=episodes, seed=seed)["policy"])
    means = [each.mean for each in results]
    outside = max(each.metrics[OUTSIDE] for each in results)
    per_step = min(float(each.returns.sum() / each.steps.sum()) for each in results)
    logged = twin.about["reward_per_step"] * (comparison.spec.horizon or 1)
    if twin.about["mean_return"] is not None:
        logged, is_better = twin.about["mean_return"], min(means) > twin.about["mean_return"]
    else:
        is_better = per_step > twin.about["reward_per_step"]

    reasons = []
    if outside > _MOST_OUTSIDE:
        reasons.append(f"the policy leaves the data in {percent(outside)} of its steps")
    if not is_better:
        reasons.append("not every model finds it better than the controller that wrote the data")
    if warnings := twin.about.get("warnings", ()):
        reasons.append("the twin itself is in doubt")
    figures = (
        f"These figures are the twin's, not the plant's. In the {len(means)} models that training"
        f" did not use, the policy's return is from {number(min(means))} to {number(max(means))};"
        f" in the data, it was {number(logged)}. {percent(outside)} of its steps are outside"
        " the data."
    )
    first, *rest = verdict.lines
    lines = f"In the twin: {first}", figures, *rest
    if not reasons:
        return dataclasses.replace(verdict, lines=lines)
    remedy = "Log more where the policy goes, with noise on the inputs, and fit again."
    headline = f"Do not trust this: {', and '.join(reasons)}."
    lines = headline, *(warnings or [remedy]), *lines
    return dataclasses.replace(verdict, wins=False, use=None, lines=lines)
