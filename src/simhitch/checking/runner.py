"""One run of every rule on one environment. This is what the child process does."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from simhitch.checking import wrappers
from simhitch.checking.findings import Finding, Report
from simhitch.checking.guard import Guard
from simhitch.checking.playing import generators, survey
from simhitch.checking.playing.episodes import Episode
from simhitch.checking.playing.harness import Harness, NotTriedError
from simhitch.checking.request import Request
from simhitch.checking.rule import Rule
from simhitch.checking.rules import all_rules
from simhitch.contract import SimhitchError
from simhitch.loading.user_code import describe

_OPENING_SHARE = 0.04
_SURVEY_SHARE = 0.4
_EXPERIMENT_SHARE = 0.45


class Progress(NamedTuple):
    """The report so far, so that nothing is lost if the process dies."""

    report: Report
    experiment: str | None
    """The kind of the rule whose experiment is under way."""


def run_rules(request: Request, heartbeat: Any, tell: Callable[[Progress], None]) -> Report:
    guard = Guard(request.timeout, heartbeat)
    with ExitStack() as cleanup:
        cleanup.enter_context(guard.installed())
        cleanup.enter_context(generators.entropy_replaced())
        return _Runner(Harness(request, guard, cleanup), tell).run()


def identity(finding: Finding) -> tuple[str, str]:
    """Findings that differ only in the element, the agent or the episode have one cause."""
    line = f":{finding.line}" if finding.kind == "crash" else ""
    return finding.kind, re.sub(r"\[[\d, ]+\]$", "", finding.where) + line


class _Runner:
    def __init__(self, harness: Harness, tell: Callable[[Progress], None]) -> None:
        self._harness = harness
        self._tell = tell
        self._rules = [
            rule(harness)
            for rule in all_rules().values()
            if harness.api in rule.apis
            and (not harness.request.for_training or rule.concerns_training())
        ]
        self._findings: dict[tuple[str, str], Finding] = {}
        self._on_used_instance: set[tuple[str, str]] = set()
        self._tried: list[str] = []
        self._not_tried: dict[str, str] = {}
        self._experiment: str | None = None

    def run(self) -> Report:
        harness = self._harness
        self._tell(self._progress())
        self._watch(survey.opening, _OPENING_SHARE)
        self._not_tried.clear()  # the survey goes on where the opening had to stop
        for rule in self._rules:
            with self._attempt(rule.kind):
                self._add(rule.review())
        self._watch(survey.survey, _SURVEY_SHARE)
        experimenters = sorted((each for each in self._rules if each.tries), key=lambda r: r.order)
        for rule in experimenters:
            always_fresh = harness.always_fresh
            self._try(rule, 1 if rule is experimenters[-1] else _EXPERIMENT_SHARE)
            if harness.always_fresh and not always_fresh:
                self._survey_again()
        return self._progress().report

    def _watch(self, episodes: Callable[[Harness], Iterator[Episode]], share: float) -> None:
        self._harness.allot(share)
        with self._attempt("the survey of episodes"):
            for episode in episodes(self._harness):
                known = set(self._findings)
                for rule in self._rules:
                    with self._attempt(rule.kind):
                        self._add(
                            self._attributed(each, rule, episode) for each in rule.watch(episode)
                        )
                if episode.used:
                    self._on_used_instance |= self._findings.keys() - known
                episode.forget_originals()

    def _attributed(self, finding: Finding, rule: Rule, episode: Episode) -> Finding:
        with suppress(NotTriedError):
            if identity(finding) not in self._findings:
                return wrappers.attributed(finding, rule, episode)
        return finding

    def _try(self, rule: Rule, share: float) -> None:
        if rule.kind in self._harness.request.skipped:
            self._not_tried[rule.kind] = "its experiment ended the process"
            return
        self._experiment = rule.kind
        self._tell(self._progress())
        self._harness.allot(share)
        with self._attempt(rule.kind):
            if not any(episode.timesteps for episode in self._harness.episodes):
                raise NotTriedError("no episode could be begun")
            self._add(rule.experiment())
            self._tried.append(f"{rule.kind}: {rule.tries}")
        self._experiment = None

    def _survey_again(self) -> None:
        """What was seen on a used instance may have been a leak's doing, or been hidden by it."""
        for key in self._on_used_instance:
            del self._findings[key]
        self._harness.episodes = [each for each in self._harness.episodes if not each.used]
        self._tell(self._progress())
        self._watch(survey.survey, _SURVEY_SHARE)

    @contextmanager
    def _attempt(self, what: str) -> Iterator[None]:
        try:
            yield
        except NotTriedError as reason:
            self._not_tried[what] = str(reason)
        except Exception as error:
            if isinstance(error, SimhitchError) and not self._harness.episodes:
                raise
            self._not_tried[what] = f"it stopped at {describe(error)}"

    def _add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            known = self._findings.get(identity(finding))
            if known is None or (known.mended and not finding.mended):
                self._findings[identity(finding)] = finding
                self._tell(self._progress())

    def _progress(self) -> Progress:
        harness = self._harness
        names = dict.fromkeys(
            episode.plan.policy.name.split(" #")[0] for episode in harness.episodes
        )
        ended = sum(episode.ended for episode in harness.episodes)
        surveyed = (
            f"{len(harness.episodes)} episodes, {ended} to their end: {', '.join(names)} actions"
        )
        report = Report(
            harness.request.source.name,
            harness.api,
            tuple(self._findings.values()),
            (surveyed, *self._tried),
            dict(self._not_tried),
            harness.resets,
            harness.steps,
        )
        return Progress(report, self._experiment)
