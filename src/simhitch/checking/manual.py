"""Prints the manual's page of rules, which is made from the rules themselves."""

import inspect

from simhitch.checking.rule import Rule
from simhitch.checking.rules import all_rules

_HEAD = """\
# The rules of `check`

Made by `python -m simhitch.checking.manual > docs/rules.md`. An **error** breaks or corrupts
training; a **warning** is legal but likely to do harm; a **note** may be deliberate, and fails
nothing. [Checking](check.md) tells how to run them.

| kind | severity | what it finds |
| --- | --- | --- |"""


def page() -> str:
    rules = all_rules().values()
    index = [f"| [`{r.kind}`](#{r.kind}) | {r.severity} | {_summary(r)} |" for r in rules]
    return "\n\n".join(["\n".join([_HEAD, *index]), *map(_entry, rules)])


def _summary(rule: type[Rule]) -> str:
    return inspect.cleandoc(rule.__doc__ or "").partition("\n")[0]


def _entry(rule: type[Rule]) -> str:
    bad, fix = inspect.cleandoc(rule.bad), inspect.cleandoc(rule.fix)
    return "\n\n".join(
        [
            f"## {rule.kind}",
            inspect.cleandoc(rule.__doc__ or ""),
            f"```py\n# Faulty\n{bad}\n\n# Right\n{fix}\n```",
            f"simhitch's adapters: {rule.mending or 'They do not mend it.'}",
        ]
    )


if __name__ == "__main__":
    print(page())
