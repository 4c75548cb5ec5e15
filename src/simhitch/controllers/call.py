"""A controller's name with its arguments, as users type it: `rule.py:Rule(gain=1.1)`."""

import ast
import keyword
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from simhitch.contract import InputError

# A folder's name may hold brackets too, so arguments follow only a word, a file or a `:name`.
_CALL = re.compile(r"(?P<name>[\w-]+|.+?:[\w.]+|.+?\.py)\s*(?P<arguments>\(.*)", re.DOTALL)


@dataclass(frozen=True)
class ControllerCall:
    """`str` gives the text that `parse` reads back, so it serves wherever a controller is named."""

    name: str
    """A baseline, `file.py:name` or `package.module:name`."""
    arguments: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Arguments are keywords with Python literals, or `inf`. Nothing is evaluated.

        A name that cannot be a keyword is given as in `**{"valve.a": 1}`.
        """
        call = _CALL.fullmatch(text.strip())
        if call is None:
            return cls(text)
        try:
            return cls(call["name"], _keywords(call["arguments"]))
        except InputError as error:
            raise InputError(
                f"cannot read the arguments of {text!r}: {error}; write them as in"
                f" {call['name']}(name=1.5)"
            ) from None

    def __str__(self) -> str:
        listed = ", ".join(_written(name, _plain(value)) for name, value in self.arguments.items())
        return f"{self.name}({listed})" if listed else self.name


class _Infinity(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(math.inf) if node.id == "inf" else node


def _keywords(bracketed: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"_{bracketed}", mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise InputError(getattr(error, "msg", "they are not valid Python")) from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise InputError("something follows the closing bracket")
    if call.args:
        raise InputError("each needs its name")
    keywords: dict[str, Any] = {}
    for each in call.keywords:
        try:
            value = ast.literal_eval(_Infinity().visit(each.value))
        except (TypeError, ValueError, RecursionError):
            raise InputError(
                f"{each.arg or '**'} is not a number, quoted text, True, False, None or a list of"
                " those"
            ) from None
        named = {each.arg: value} if each.arg else value
        if not isinstance(named, dict) or any(k in keywords or type(k) is not str for k in named):
            raise InputError("each needs a name of its own")
        keywords |= named
    return keywords


def _written(name: str, value: Any) -> str:
    is_keyword = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={value!r}" if is_keyword else f"**{ {name: value}!r}"


def _plain(value: Any) -> Any:
    """NumPy's numbers print as calls, which are not literals."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value
