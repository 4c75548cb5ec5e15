"""What the text of one cell or heading means: a number, a name, a unit."""

import math
import re
import unicodedata

_UNIT = re.compile(r"\s*(?:\((.*)\)|\[(?!\d+\])([^\[\]]*)\]|(%))$")
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}' ]\d{{3}})+|\d*)([{mark}]\d*)?"
        r"(e[+-]?\d+| ?%)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
"""By decimal mark. The other mark may group the thousands."""
_UNIT_SPELLINGS = {
    r"(?i)per ?cent|pct": "%",
    r"(?i)(?:deg(?:rees?)?|°)[ _.]*(?=\w)": "",
    r"(?i)deg(?:rees?)?": "°",
    r"\b([mcdhkμ]?)l\b": r"\1L",  # the one unit that has two cases
    r"[^\w/%°$€£-]|_|-(?!\d)": "",
}


def readings(cell: str) -> dict[str, float]:
    """The finite number that a cell holds, for each decimal mark with which it is one."""
    if not cell.isascii():
        cell = _normalized(cell)
    if cell.lower() in _TRUTHS:
        return dict.fromkeys(_NUMBERS, _TRUTHS[cell.lower()])
    found = {}
    for mark, other in (".,", ",."):
        if _NUMBERS[mark].fullmatch(cell):
            digits = cell.replace(other, "").replace(" ", "").replace("'", "")
            if math.isfinite(number := float(digits.replace(",", ".").replace("%", "e-2"))):
                found[mark] = number
    return found


def split_unit(heading: str) -> tuple[str, str]:
    """The name and the unit of `level (m)`, `level [m]` or `level %`."""
    found = _UNIT.search(heading)
    return (heading[: found.start()], "".join(found.groups(""))) if found else (heading, "")


def name_key(name: str) -> str:
    """The same for names that differ only in letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", _normalized(name).casefold())


def unit_key(unit: str) -> str:
    """The same for spellings of one unit, such as °C and degC. mW and MW stay apart."""
    unit = _normalized(unit.replace("º", "°"))
    for pattern, replacement in _UNIT_SPELLINGS.items():
        unit = re.sub(pattern, replacement, unit)
    return unit


def _normalized(text: str) -> str:
    return unicodedata.normalize("NFKC", text).translate({0x2212: "-", 0x2019: "'"})
