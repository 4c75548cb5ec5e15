"""Gathers what exported code is made from, and says what its user should know."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from simhitch.contract import InputError, Integer
from simhitch.encoding.codec import leaves
from simhitch.exporting.codegen.about import at_a_fault
from simhitch.exporting.codegen.vectors import Vectors, make_vectors
from simhitch.policy import Policy
from simhitch.policy.guard import Guard
from simhitch.policy.on_fault import HOLD


@dataclass(frozen=True)
class Export:
    guard: Guard
    about: Mapping[str, Any]
    vectors: Vectors

    @classmethod
    def of(cls, policy: Policy, role: str | None) -> Self:
        role = policy.role_name(role)
        for name, each in leaves(policy.roles[role].role.observation).items():
            if isinstance(each, Integer) and each.is_image:
                raise InputError(
                    f"{name!r} is an image, which C, Java and FMUs cannot take; export to ONNX"
                )
        guard = (replace(policy, on_fault=HOLD) if policy.on_fault is None else policy).guard(role)
        if guard.on_fault and callable(guard.on_fault.fallback):
            raise InputError(
                "a fallback that is a Python function cannot be exported; give a policy, such as"
                " the pid that `simhitch tune` saves"
            )
        about = {**policy.about, **({"role": role} if len(policy.roles) > 1 else {})}
        return cls(guard, about, make_vectors(guard, policy.samples.get(role)))

    def notes(self) -> Iterator[str]:
        yield f"At a fault: {at_a_fault(self.guard)}."
        if not self.vectors.real_steps:
            yield (
                "The policy file holds no episodes, so the test vectors are random readings."
                " Name its --source for real ones."
            )
        if faults := self.vectors.real_faults:
            yield (
                f"Warning: the guard takes {len(faults)} of {self.vectors.real_steps} steps of real"
                f" episodes for faults, as when {faults[0]}. Declare a wider range."
            )
