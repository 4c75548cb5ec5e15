"""What a check gives back. It is data; text and JSON are two renderings of it."""

import dataclasses
import linecache
import textwrap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from simhitch.files.strict_json import plain

Severity: TypeAlias = Literal["error", "warning", "note"]
Paint: TypeAlias = Callable[[str, Severity], str]

SEVERITIES = get_args(Severity)
OUT_OF_TIME = "the time budget ran out"


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Severity
    where: str
    """The field, attribute or method."""
    message: str
    fix: str
    """A short piece of code."""
    mended: bool = False
    """Whether simhitch's adapters cope with it by themselves."""
    agent: str | None = None
    seen: str | None = None
    declared: str | None = None
    file: str | None = None
    line: int | None = None
    seed: int | None = None
    """What `reset` was given. None if it was given no seed, or if no episode is needed."""
    step: int | None = None
    """How many steps it takes to see the fault; 0 is the reset."""
    policy: str | None = None
    actions: list[Any] | None = field(default=None, repr=False, compare=False)
    """What `step` was given, in order."""

    def __str__(self) -> str:
        return self.text()

    def text(self, paint: Paint = lambda text, severity: text) -> str:
        head = paint(f"{self.severity}[{self.kind}]", self.severity)
        return "\n".join([f"{head}: {self.message}", *self._source(), *self._details()])

    def _source(self) -> Iterator[str]:
        if self.file and self.line:
            path = Path(self.file)
            shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
            yield f"    --> {shown}:{self.line}"
            if code := linecache.getline(self.file, self.line).strip():
                yield f"{self.line:>4} | {code}"

    def _details(self) -> Iterator[str]:
        yield f"     = where: {self.where}" + (f", agent {self.agent}" if self.agent else "")
        if self.step is not None:
            reset = "reset()" if self.seed is None else f"reset(seed={self.seed})"
            steps = f", then {counted(self.step, 'step')} of {self.policy} actions"
            yield f"     = replay: {reset}{steps if self.step else ''}"
        yield f"     = simhitch's adapters {'mend' if self.mended else 'do not mend'} this"
        yield "     = fix, as in:"
        yield textwrap.indent(self.fix, " " * 9)


@dataclass(frozen=True)
class Report:
    source: str
    api: str
    findings: tuple[Finding, ...] = ()
    tried: tuple[str, ...] = ()
    not_tried: Mapping[str, str] = field(default_factory=dict)
    """The reason, for each thing that could not be tried, or not to its end."""
    episodes: int = 0
    steps: int = 0

    @property
    def errors(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "error"]

    @property
    def warnings(self) -> list[Finding]:
        return [each for each in self.findings if each.severity == "warning"]

    @property
    def notes(self) -> list[Finding]:
        """What may be deliberate. A note fails nothing."""
        return [each for each in self.findings if each.severity == "note"]

    @property
    def ok(self) -> bool:
        return not self.errors

    def assert_ok(self, *, strict: bool = False) -> None:
        """Raises AssertionError, with the report, on any error; if `strict`, on a warning."""
        __tracebackhide__ = True
        if self.errors or (strict and self.warnings):
            raise AssertionError(f"{self._verdict()}\n\n{self}")

    def to_json(self) -> dict[str, Any]:
        return {"format_version": 1, "ok": self.ok, **plain(dataclasses.asdict(self))}

    def __bool__(self) -> bool:
        """So that `assert check(...)` can fail."""
        return self.ok

    def __repr__(self) -> str:
        return self.text()

    def text(self, paint: Paint = lambda text, severity: text) -> str:
        lines = [f"{each.text(paint)}\n" for each in self.findings]
        lines += ["Tried:", *(f"  {each}" for each in self.tried)]
        if self.not_tried:
            lines += ["Not tried:", *(f"  {what}: {why}" for what, why in self.not_tried.items())]
        return "\n".join([*lines, "", self._verdict()])

    def _verdict(self) -> str:
        found = f"{counted(len(self.errors), 'error')}, {counted(len(self.warnings), 'warning')}"
        work = f"{counted(self.steps, 'step')} of {counted(self.episodes, 'episode')}"
        found += f", {counted(len(self.notes), 'note')}" if self.notes else ""
        late = sum(why.startswith(OUT_OF_TIME) for why in self.not_tried.values())
        caveat = f"; the budget ran out, with {counted(late, 'experiment')} not tried to the end"
        return f"{self.source} ({self.api}): {found} in {work}{caveat if late else ''}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
