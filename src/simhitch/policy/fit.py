"""Whether a policy fits a simulator, and if not, why."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from simhitch.contract import Choice, Field, Role, Set, Spec
from simhitch.encoding.codec import width

_STAND_IN = "fallback", "policy"
JOINT_POLICY = (
    "It looks like a joint policy, with inputs and outputs for a fixed number of agents, so it"
    ' cannot run with another number. With agents="rows" one policy is shared by all agents and'
    " runs with any number: simhitch train SOURCE --set agents=rows --out DIR, then simhitch"
    " compare SOURCE DIR/policy.safetensors --set agents=rows"
)


def explain_misfit(trained: Mapping[str, Role], spec: Spec) -> str | None:
    """None if it fits. An observation's bounds may differ, since the policy has its own scaling;
    and the policy may use only some of the observed fields.
    """
    differences = []
    for name, role in spec.roles.items():
        if name not in trained:
            differences.append(f"it has no role {name!r}, only {', '.join(trained)}")
            continue
        found = [
            *_differences("observation", trained[name].observation, role.observation),
            *_differences("action", trained[name].action, role.action),
        ]
        differences += found if len(spec.roles) == 1 else [f"{name}: {each}" for each in found]
    if not differences:
        return None
    message = f"the policy does not fit {spec.name}: {'; '.join(differences)}"
    if spec.agent_count == 1 == len(trained) and _scaled_up(
        *trained.values(), *spec.roles.values()
    ):
        message += f". {JOINT_POLICY}"
    return message


def explain_unlike(fallback: Role, role: Role) -> str | None:
    """None if a controller of the first role can stand in for one of the second."""
    found = [
        *_differences("observation", fallback.observation, role.observation, _STAND_IN),
        *_differences("action", fallback.action, role.action, _STAND_IN),
    ]
    if not found and list(fallback.action) != list(role.action):
        found.append("the actions are in another order")
    for name, each in fallback.observation.items():
        if isinstance(each, Set) and each.most != getattr(role.observation.get(name), "most", 0):
            found.append(f"{name!r} has room for another number of records")
    return "; ".join(found) or None


def _differences(
    what: str,
    trained: Mapping[str, Field],
    offered: Mapping[str, Field],
    owners: tuple[str, str] = ("policy", "simulator"),
) -> Iterator[str]:
    is_enough = what == "observation" and trained.keys() <= offered.keys()
    for name in trained if is_enough else {**trained, **offered}:
        if name not in trained or name not in offered:
            yield f"{what} {name!r} is only in the {owners[name not in trained]}"
            continue
        ours, theirs = trained[name], offered[name]
        if isinstance(ours, Set) and isinstance(theirs, Set):
            yield from _differences(f"{what} {name!r} field", ours.fields, theirs.fields, owners)
        elif (was := _summary(ours, what)) != (now := _summary(theirs, what)):
            yield f"{what} {name!r} is {was} in the {owners[0]} but {now} in the {owners[1]}"


def _summary(field: Field, what: str) -> str:
    """What must be the same on both sides."""
    if isinstance(field, Set):
        return "a Set"
    text = type(field).__name__ + (f" of shape {field.shape}" if field.shape else "")
    if isinstance(field, Choice):
        return f"{text} among {field.names or field.count!r} from {field.first!r}"
    if what == "action":
        low, high = (
            np.array2string(np.asarray(end, np.float32), separator=", ")
            for end in (field.low, field.high)
        )
        text += f" from {low} to {high}"
    return f"{text} in {field.unit}" if field.unit else text


def _scaled_up(trained: Role, offered: Role) -> bool:
    """Whether the observation and the action both changed in size by the same factor."""
    observed, acted = (
        sum(map(width, new.values())) / sum(map(width, old.values()))
        for old, new in (
            (trained.observation, offered.observation),
            (trained.action, offered.action),
        )
    )
    return observed != 1 and math.isclose(observed, acted)
