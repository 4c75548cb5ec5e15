"""Fills the templates. C and Java share all of their logic, and differ in a thin shell."""

import functools
import math
import re
import textwrap
from collections.abc import Callable
from typing import Any, Literal

import jinja2
import numpy as np

from simhitch.contract import Choice, Set
from simhitch.exporting.agreement import TOLERANCE
from simhitch.exporting.codegen.about import about_lines
from simhitch.exporting.codegen.export import Export
from simhitch.exporting.codegen.tables import Table, guard_tables, to_law
from simhitch.exporting.codegen.text import c_comment, distinct, identifier, java_comment, printable
from simhitch.exporting.codegen.vectors import Call
from simhitch.policy import Pid, RolePolicy, Status
from simhitch.policy.flat import are_whole, places
from simhitch.policy.guard import FADE_STEPS
from simhitch.policy.memory import LARGEST_INTEGRAL

Language = Literal["c", "java"]

_WIDTH = 88  # of a table's lines
_LINES_IN_A_STRING = 400  # Java's constants hold 65,535 bytes at most
_NOT_FINITE = {
    "c": {"nan": "NAN", "inf": "INFINITY", "-inf": "-INFINITY"},
    "java": {
        "nan": "Float.NaN",
        "inf": "Float.POSITIVE_INFINITY",
        "-inf": "Float.NEGATIVE_INFINITY",
    },
    "text": {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"},
}
_MEANINGS = {
    Status.OK: "all is well",
    Status.NOT_FINITE: "a reading is NaN or infinite",
    Status.OUT_OF_RANGE: "a reading is outside its declared range",
    Status.NOTHING_ALLOWED: "a mask rules out every alternative of a choice",
    Status.UNFAMILIAR: "a reading is far from what training saw; the policy still acts",
    Status.FAULT: "if (status & this) is not 0, the policy did not act",
}


def renderer(export: Export, language: Language, prefix: str) -> Callable[..., str]:
    """A function from a template's name, and any more values for it, to its text.

    `prefix` is that of all public names in C, and the class's name in Java.
    """
    guard, role = export.guard, export.guard.role
    laws = [to_law(guard.policy, role, "")]
    fallback = guard.on_fault and guard.on_fault.fallback
    if isinstance(fallback, RolePolicy | Pid):
        laws.append(to_law(fallback, role, "FALLBACK_"))
    starts = [
        (f"{kind}_{identifier(name).upper() or 'FIELD'}", place.start)
        for kind, fields in (("OBSERVATION", role.columns), ("ACTION", role.action))
        for name, place in places(fields).items()
    ]
    tables = [*guard_tables(guard), *(table for law in laws for table in law.tables)]
    taken = ["OBSERVATION_SIZE", "ACTION_SIZE", *(each.name for each in tables)]
    names = distinct((name for name, _ in starts), taken)
    values: dict[str, Any] = {
        "language": language,
        "prefix": prefix,
        "P": f"{prefix.upper()}_" if language == "c" else "",
        "about": about_lines(guard, export.about),
        "sample_time": guard.policy.sample_time,
        "constants": [(name, start) for name, (_, start) in zip(names, starts, strict=True)],
        "statuses": [(each.name, each.value, meaning) for each, meaning in _MEANINGS.items()],
        "observation_size": len(are_whole(role.columns)),
        "action_size": len(guard.resting),
        "mask_size": sum(guard.policy.action_codec.counts),
        "memory_size": max(guard.policy.state_size, 1),
        "reserve_size": max(laws[-1].policy.state_size, 1),
        "has_whole_readings": are_whole(role.columns).any(),
        "has_choice_readings": any(isinstance(each, Choice) for each in role.columns.values()),
        "has_sets": any(isinstance(each, Set) for each in role.observation.values()),
        "has_whole_actions": are_whole(role.action).any(),
        "has_safe_action": any(each.name == "SAFE_ACTION" for each in tables),
        "laws": laws,
        "fallback": len(laws) > 1,
        "largest_integral": LARGEST_INTEGRAL,
        "vectors": export.vectors,
        "calls": {each.name: each.value for each in Call},
        "fade_steps": FADE_STEPS,
        "tolerance": TOLERANCE,
        "lines_in_a_string": _LINES_IN_A_STRING,
    }

    def render(template: str, **more: Any) -> str:
        return _templates(language).get_template(f"{template}.jinja").render(values | more)

    values["core"] = render("core")
    words = set(re.findall(r"\w+", values["core"]))
    values["tables"] = [each for each in tables if each.name in words]  # C warns of any other
    return render


@functools.cache
def _templates(language: Language) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(str(__package__)),
        autoescape=jinja2.select_autoescape(["xml.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["comment"] = c_comment if language == "c" else java_comment
    templates.filters["printable"] = printable
    templates.filters["number"] = functools.partial(_literal, "real", language)
    templates.filters["lines"] = functools.partial(_lines, language)
    return templates


def _lines(language: Language, table: Table) -> list[str]:
    """In Java, a table of several lines is text to be parsed."""
    values = np.ravel(table.values).tolist()
    style = "text" if language == "java" else language
    words = [_literal(table.kind, style, each) for each in values]
    lines = [
        each.rstrip(",") for each in textwrap.wrap(", ".join(words), _WIDTH, break_on_hyphens=False)
    ]
    if len(lines) == 1:
        return [", ".join(_literal(table.kind, language, each) for each in values)]
    return lines


def _literal(kind: str, style: str, value: float) -> str:
    """The shortest that reads back exactly."""
    if kind == "int":
        return str(int(value))
    if not math.isfinite(value):
        return _NOT_FINITE[style][str(value)]
    if kind == "real":
        return repr(float(value))
    return str(np.float32(value)) + ("" if style == "text" else "f")
