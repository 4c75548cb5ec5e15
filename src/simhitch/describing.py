"""What `show` says of a source, a policy or a dataset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from simhitch.contract import Choice, Column, Field, Role, Set, Spec, fields_to_json
from simhitch.controllers.resolve import baselines
from simhitch.datasets import is_dataset, load_dataset
from simhitch.execution.resolve import make
from simhitch.policy import load_policy
from simhitch.policy.file import FILE_NAME as POLICY
from simhitch.sources.source import Source
from simhitch.terminal import Sheet, sheet_text
from simhitch.twin import is_twin

_HEADINGS = ("kind", "shape", "range", "unit")


@dataclass(frozen=True)
class Description:
    kind: str
    facts: Mapping[str, Any]
    roles: Mapping[str, Role]
    start: Mapping[str, Column] = field(default_factory=dict)
    metrics: Mapping[str, Column] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "facts": dict(self.facts),
            "roles": {name: role.to_json() for name, role in self.roles.items()},
            "start": fields_to_json(self.start),
            "metrics": fields_to_json(self.metrics),
        }

    def __str__(self) -> str:
        width = max(map(len, self.facts), default=0)
        parts = ["\n".join(f"{name:{width}}  {value}" for name, value in self.facts.items())]
        groups: dict[str, Mapping[str, Field]] = {}
        for name, role in self.roles.items():
            owner = f" of {name}" if len(self.roles) > 1 else ""
            groups |= {f"observation{owner}": role.observation, f"action{owner}": role.action}
        for title, fields in (groups | {"start": self.start, "metric": self.metrics}).items():
            if fields:
                sheet = Sheet((title, *_HEADINGS), list(_rows(fields)))
                parts.append(sheet_text(sheet, justify="left"))
        return "\n\n".join(parts)


def describe(what: str, options: Mapping[str, Any] | None = None) -> Description:
    path = Path(what)
    if is_dataset(path):
        dataset = load_dataset(path)
        return Description("dataset", dataset.summary(), dataset.spec.roles)
    if (path.suffix == ".safetensors" and not is_twin(what)) or (path / POLICY).is_file():
        policy = load_policy(path)
        roles = {name: each.role for name, each in policy.roles.items()}
        facts = {**policy.about, "memory": "yes" if policy.has_memory else "no"}
        if sample_time := next(iter(policy.roles.values())).sample_time:
            facts["sample time"] = str(sample_time)
        return Description("policy", facts, roles)
    with make(Source(what, options or {})) as simulator:
        spec = simulator.spec
        facts = _facts(spec) | {"baselines": ", ".join(baselines(simulator))}
    return Description("source", facts, spec.roles, spec.start, spec.metrics)


def _facts(spec: Spec) -> dict[str, Any]:
    facts: dict[str, Any] = {"simulator": spec.name, "agents": spec.agent_count or "any number"}
    if spec.agent_count != 1:
        facts["deciding"] = "all at once" if spec.simultaneous else "in turn"
    if spec.sample_time:
        facts["sample time"] = str(spec.sample_time)
    return facts | {"horizon": spec.horizon or "not declared"}


def _rows(fields: Mapping[str, Field], prefix: str = "") -> Iterator[list[str]]:
    for name, each in fields.items():
        if isinstance(each, Set):
            yield [prefix + name, "Set", "", f"up to {each.most} records", ""]
            yield from _rows(each.fields, f"{name}.")
        else:
            shape = str(each.shape) if each.shape else ""
            yield [
                prefix + name,
                type(each).__name__,
                shape,
                _range(each),
                getattr(each, "unit", ""),
            ]


def _range(column: Column) -> str:
    if isinstance(column, Choice) and column.names:
        return ", ".join(column.names)
    low, high = column.bounds
    is_uniform = np.ndim(low) == 0 or all((end == end.flat[0]).all() for end in (low, high))
    return f"{'' if is_uniform else 'within '}{low.min():g} to {high.max():g}"
