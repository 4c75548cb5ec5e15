"""Users' names and units, made safe for the code and XML that they are written into."""

import re
import unicodedata
from collections.abc import Iterable

_CLOSE_OR_TRIGRAPH = re.compile(r"(?<=\*)/|(?<=/)\*|(?<=\?)\?")


def printable(text: object) -> str:
    """On one line, with escapes for whatever cannot be seen."""
    return "".join(
        each if each.isprintable() else each.encode("unicode_escape").decode() for each in str(text)
    )


def c_comment(text: object) -> str:
    """For the inside of /* */."""
    return _CLOSE_OR_TRIGRAPH.sub(r"\\\g<0>", printable(text))


def java_comment(text: object) -> str:
    """In ASCII, which javac reads in any locale. It reads \\u escapes even in a comment."""
    doubled = c_comment(printable(text).replace("\\", "\\\\"))
    return re.sub(r"[^ -~]", lambda found: _utf16_escapes(found[0]), doubled)


def identifier(text: str) -> str:
    """Its ASCII letters and digits, with accents dropped and one underscore for each gap."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain))


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """The names, with a number after any that is used already."""
    used, found = set(taken), []
    for name in names:
        candidate, number = name, 1
        while candidate in used:
            candidate = f"{name}_{(number := number + 1)}"
        used.add(candidate)
        found.append(candidate)
    return found


def _utf16_escapes(character: str) -> str:
    return "\\u" + character.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
