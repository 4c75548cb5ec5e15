"""`diagnose`: plays a few episodes with the trained policy and without it, and reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from simhitch.checking import Finding
from simhitch.comparison import Section
from simhitch.contract import Simulator
from simhitch.controllers.basic import RandomController
from simhitch.diagnosis import causes, curves, incentives, inputs
from simhitch.diagnosis.curves import LearningCurve
from simhitch.diagnosis.explanation import explanation
from simhitch.diagnosis.sampling import Sample, Sampler
from simhitch.diagnosis.symptom import Symptom
from simhitch.policy import Policy
from simhitch.policy.role import RolePolicy


@dataclass(frozen=True)
class Diagnosis:
    symptoms: Sequence[Symptom] = ()
    """None when all is well."""
    sections: Sequence[Section] = ()
    """For the report: what each role's policy does."""

    @property
    def lines(self) -> list[str]:
        return list(map(str, self.symptoms))


def diagnose(
    simulator: Simulator,
    policy: Policy,
    curve: LearningCurve,
    seed: int = 0,
    findings: Sequence[Finding] = (),
) -> Diagnosis:
    """`simulator` is the one that was trained on; `findings` are from the check before that."""
    spec, sampler = simulator.spec, Sampler(simulator, seed, curve.steps, curve.episodes)
    own = sampler.play(policy.controller(spec))
    random = sampler.play(RandomController(simulator))
    # Where the task is at fault, more steps and smoother inputs would not help.
    symptoms = [
        *(_of_task(sampler, policy, own, random) or _of_run(curve, own)),
        *causes.swamped_terms(own, findings),
    ]
    sections = [
        explanation(network, decisions, name if len(spec.roles) > 1 else None)
        for name, decisions in own.decisions.items()
        if isinstance(network := policy.of(name), RolePolicy)
    ]
    return Diagnosis(symptoms, sections)


def _of_task(sampler: Sampler, policy: Policy, own: Sample, random: Sample) -> list[Symptom]:
    found = (
        causes.unobserved_goal(own, random)
        or causes.no_learning(own, random)
        or incentives.quitting(own, random)
        or incentives.not_finishing(sampler, policy, own, random)
    )
    return [found] if found else []


def _of_run(curve: LearningCurve, own: Sample) -> Iterator[Symptom]:
    yield from filter(None, (curves.still_improving(curve), curves.deployment_gap(curve, own)))
    for decisions in own.decisions.values():
        yield from inputs.misused(decisions)
