"""What `tune` gives: in words, as JSON, and as files."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simhitch.comparison import Comparison, Result, Section, write_report
from simhitch.comparison.statistics import Estimate
from simhitch.comparison.summary import number, percent, signed, within
from simhitch.controllers.call import ControllerCall
from simhitch.controllers.classical import measurements
from simhitch.files.atomic import replacing
from simhitch.files.strict_json import name_of, plain
from simhitch.optimizing.parameters import Parameter
from simhitch.policy import Policy, save_policy
from simhitch.policy.file import FILE_NAME
from simhitch.rivals.tuned import Tuned
from simhitch.terminal import Sheet, sheet_text
from simhitch.tuning.pid_sheets import LAW, settings_sheet, step_test_sheet
from simhitch.tuning.profiles import Profile

FORMAT_VERSION = 1
_FEWEST_EPISODES = 20  # for each number
TUNED, START = "tuned", "start"


@dataclass(frozen=True)
class Tuning:
    found: Tuned
    comparison: Comparison
    """Of "tuned" and "start", on episodes that the search never saw."""
    policy: Policy | None
    """Of a pid or a constant."""
    profiles: Sequence[Profile]
    episodes: int
    steps: int
    """Both of the search."""

    @property
    def parameters(self) -> dict[str, float]:
        """The best value of each number that was varied."""
        return {each.name: value for each, value in self._chosen}

    @property
    def controller(self) -> Any:
        """As `compare` takes it: text if it was given by name, and else a `functools.partial`."""
        made = self.found.tunable.controller(self.found.best)
        return str(made) if isinstance(made, ControllerCall) else made

    @property
    def result(self) -> Result:
        return self.comparison[TUNED]

    @property
    def notes(self) -> list[str]:
        return [*self._notes(), *self.comparison.notes]

    def __str__(self) -> str:
        parts = [
            "\n".join([each.title, *filter(None, [each.text]), sheet_text(each.table, "left")])
            for each in self._sections()
            if each.table
        ]
        return "\n\n".join([*parts, "\n".join(self._lines())])

    def to_json(self) -> dict[str, Any]:
        has_start = len(self.comparison.controllers) > 1
        document = {
            "format_version": FORMAT_VERSION,
            "simulator": self.comparison.spec.name,
            "seed": self.comparison.seed,
            "parameters": self.parameters,
            "controller": self._text,
            "ranges": {
                each.name: {"low": each.low, "high": each.high, "scale": each.scale}
                | {"whole": each.is_whole}
                for each, _ in self._chosen
            },
            "episodes": len(self.comparison.seeds),
            "return": self.result.mean,
            TUNED: self.result.figures(),
            START: self.comparison[START].figures() if has_start else None,
            "search": {"episodes": self.episodes, "steps": self.steps},
            "step_tests": {
                each.measured: dataclasses.asdict(each.model)
                | {"input": each.manipulated, "relative_gain": each.relative_gain}
                for each in self.found.loops
            },
            "profiles": {
                each.parameter.name: {"values": each.values, "returns": each.returns}
                for each in self.profiles
            },
            "notes": self.notes,
        }
        return dict(plain(document))

    def save(self, folder: Path) -> None:
        """Writes tuning.json, report.html and, for a pid or a constant, the policy file."""
        lines = [*self._lines(), *self._notes()]
        with replacing(folder / "tuning.json") as path:
            path.write_text(json.dumps(self.to_json()) + "\n", encoding="utf-8")
            sections = list(self._sections())
            write_report(self.comparison, folder / "report.html", lines=lines, sections=sections)
            if self.policy:
                save_policy(self.policy, folder / FILE_NAME)

    @property
    def _chosen(self) -> list[tuple[Parameter, float]]:
        return list(zip(self.found.tunable.parameters, self.found.best, strict=True))

    @property
    def _text(self) -> str:
        return str(ControllerCall(name_of(self.found.tunable.target), self.found.arguments))

    def _lines(self) -> Iterator[str]:
        result, count = self.result, len(self.comparison.seeds)
        mean = within(result.mean, Estimate.of(result.returns).interval)
        yield f"Mean return: {mean}, on {count:,} episodes that the search never saw."
        if len(self.comparison.controllers) > 1:
            difference = self.comparison.difference(TUNED, START)
            origin = "the SIMC rule's settings" if self.found.loops else "the first numbers"
            yield (
                f"With {origin} it was {number(self.comparison[START].mean)}: a difference of"
                f" {signed(difference.mean, difference.mean_interval)}."
            )
        for name, each in result.limits.items():
            yield (
                f"The limit {name} was crossed in {each.count:,} of {each.episodes:,} episodes,"
                f" where {percent(each.limit.chance)} is allowed."
            )
        yield f"Controller: {self._text}"

    def _notes(self) -> Iterator[str]:
        for each, value in self._chosen:
            if each.can_widen and each.is_on_a_bound(value):
                yield (
                    f"the best {each.name}, {value:g}, lies on a bound of its range, {each.low:g}"
                    f" to {each.high:g}; a better one may lie beyond, so widen it with --vary"
                )
        for name in self.result.broken_limits:
            yield f"the best numbers that were found break the limit {name}"
        if self.episodes < _FEWEST_EPISODES * len(self._chosen):
            yield (
                f"the budget held only {self.episodes:,} episodes, too few to find the best"
                " numbers; give more --steps or --minutes"
            )
        has_start = len(self.comparison.controllers) > 1
        is_worse = has_start and self.comparison.difference(TUNED, START).verdict == "worse"
        if is_worse and not self.comparison[START].broken_limits:
            yield "the first numbers did better than those found; give the search more --steps"
        if lost := self.result.lost:
            yield f"{lost:,} of the tuned controller's episodes were lost, and count in no figure"
        spec, paired = self.comparison.spec, {each.measured for each in self.found.loops}
        left = [n for role in spec.roles for n in measurements(spec, role) if n not in paired]
        if paired and left:
            yield f"there is no loop on {', '.join(left)}, since no action that moves it is left"

    def _sections(self) -> Iterator[Section]:
        spec = self.comparison.spec
        if self.policy and self.found.loops:
            yield Section("Step tests", table=step_test_sheet(spec, self.found.loops))
            yield Section(
                "PID settings, in standard form", LAW, table=settings_sheet(spec, self.policy)
            )
        elif self._chosen:
            rows = [
                [each.name, f"{value:.10g}", range_in_words(each)] for each, value in self._chosen
            ]
            yield Section("The best numbers", table=Sheet(["number", "best", "range"], rows))
        figures: Mapping[str, Any] = {each.parameter.name: each.draw for each in self.profiles}
        text = "".join(
            "Each plot varies one number, with the others at their best. Its peak may lie a little"
            f" off, since its points share only {each.episodes} episode{'s' * (each.episodes > 1)}."
            for each in self.profiles[:1]
        )
        yield Section("How the return depends on each number", text, figures)


def range_in_words(parameter: Parameter) -> str:
    kinds = ["whole"] * parameter.is_whole + [parameter.scale] * (parameter.scale != "linear")
    return ", ".join([f"{parameter.low:g} to {parameter.high:g}", *kinds])
