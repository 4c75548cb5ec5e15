"""The one reader of tables, as people, spreadsheets and plant historians save them."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import numpy as np
from bs4 import UnicodeDammit

from simhitch.contract import Array, Choice, Column, InputError, Real, unknown
from simhitch.files.atomic import PathLike

MOST_BYTES = 200_000_000
_DELIMITERS = ",;\t| "
_ROWS_SEARCHED = 100  # for the header
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_UNIT = re.compile(r"\s*(?:\((.*)\)|\[(?!\d+\])([^\[\]]*)\])$")
_SUMMARY = re.compile(r"(grand |sub)?(totals?|sum|summe|average|mean)\b:?", re.IGNORECASE)
_DATE_OR_MISSING = re.compile(r".*\d[-/:.]\d|#\w|(n/?a|nan|null|none|bad|-?inf)\b", re.IGNORECASE)
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{other}' ]\d{{3}})+|\d*)([{mark}]\d*)?(e[+-]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, other in (".,", ",.")
}
"""By decimal mark. The other mark may group the thousands."""


class Table:
    """Cells as text. `name in table` tells whether one of the expected columns is there."""

    def __init__(
        self,
        path: Path,
        header: Sequence[str],
        rows: Mapping[int, Sequence[str]],
        expected: Collection[str],
        marks: Collection[str] | None = None,
    ) -> None:
        self.path = path
        self.header = header
        self._numbers = list(rows)  # as a spreadsheet shows them
        self._rows = list(rows.values())
        self._places = _match(header, expected)
        self._marks = self._find_marks() if marks is None else marks

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def where(self, row: int) -> str:
        """The file and row for a message, from a place in the arrays that this table gives."""
        return f"{self.path}, row {self._numbers[row]}"

    def others(self) -> list[str]:
        """The headings of the columns that hold numbers and were not expected."""
        used = {place for places in self._places.values() for place in places}
        return [
            heading
            for place, heading in enumerate(self.header)
            if place not in used and heading and _readings(self._rows[0][place])
        ]

    def select(self, rows: Iterable[int]) -> "Table":
        chosen = {self._numbers[row]: self._rows[row] for row in rows}
        return Table(self.path, self.header, chosen, self._places, self._marks)

    def texts(self, name: str, may_be_empty: bool = False) -> list[str]:
        place = self._place(name)
        cells = [row[place] for row in self._rows]
        if "" in cells and not may_be_empty:
            raise InputError(f"{self.where(cells.index(''))}: the cell of {name!r} is empty")
        return cells

    def numbers(self, name: str, words: Mapping[str, float] | None = None) -> Array:
        """A column as finite numbers, whichever the decimal mark.

        `words` gives the value of other cells, in lower case; the empty cell may be among them.
        """
        words = words or {}
        cells = self.texts(name, may_be_empty="" in words)
        if self._marks == {"."} and not words:
            with suppress(ValueError):  # the usual case, many times faster
                if np.isfinite(numbers := np.array(cells, float)).all():
                    return numbers
        return np.array(
            [
                words[cell.lower()] if cell.lower() in words else self._number(name, row, cell)
                for row, cell in enumerate(cells)
            ]
        )

    def values(self, name: str, field: Column) -> Array:
        """A field, from the columns that `headings` names. A Choice may be given by name."""
        elements = [self._element(heading, field) for heading in headings(name, field)]
        return np.stack(elements, axis=1).reshape(len(self), *field.shape)

    def _element(self, name: str, field: Column) -> Array:
        if isinstance(field, Choice) and field.names:
            named = {each.casefold(): place for place, each in enumerate(field.names)}
            numbers = np.empty(len(self))
            for row, cell in enumerate(self.texts(name)):
                if cell.casefold() in named:
                    numbers[row] = field.bounds[0].flat[0] + named[cell.casefold()]
                elif _readings(cell):
                    numbers[row] = self._number(name, row, cell)
                else:
                    raise InputError(f"{self.where(row)}: {unknown(name, cell, field.names)}")
        else:
            self._check_unit(name, getattr(field, "unit", ""))
            numbers = self.numbers(name)
        if isinstance(field, Real):
            return numbers
        wrong = (numbers != np.rint(numbers)) | (np.abs(numbers) > 2**53)
        due = "a whole number"
        if isinstance(field, Choice):
            low, high = field.bounds[0].min(), field.bounds[1].max()
            wrong |= (numbers < low) | (numbers > high)
            due += f" from {low} to {high}"
        for row in np.flatnonzero(wrong).tolist():
            raise InputError(f"{self.where(row)}: {name!r} is {numbers[row]:g}, but must be {due}")
        return numbers.astype(np.int64)

    def _place(self, name: str) -> int:
        if name not in self._places:
            raise InputError(f"{self.path} {_lacks([name], self.header)}")
        first, *rest = self._places[name]
        if rest:
            raise InputError(
                f"{self.path}: columns {first + 1} and {rest[0] + 1} could both be {name!r};"
                " rename one"
            )
        return first

    def _check_unit(self, name: str, unit: str) -> None:
        heading = self.header[self._place(name)]
        given = _UNIT.search(heading) if heading != name else None
        if given and unit and _unit_key(given[1] or given[2] or unit) != _unit_key(unit):
            raise InputError(
                f"{self.path}: column {heading!r} must be in {unit}; convert it, or take the unit"
                " out of the heading"
            )

    def _number(self, name: str, row: int, cell: str) -> float:
        readings = _readings(cell)
        if len(values := set(readings.values())) == 1:
            return values.pop()
        if not readings:
            raise InputError(f"{self.where(row)}: {name!r} is {cell[:40]!r}, not a finite number")
        if len(self._marks) == 1:
            return readings[next(iter(self._marks))]
        raise InputError(
            f"{self.where(row)}: {name!r} is {cell!r}, which could be {min(values):g} or"
            f" {max(values):g}; save it with a decimal point and no thousands separator"
        )

    def _find_marks(self) -> set[str]:
        """The decimal marks of the numbers that can be read in one way only."""
        cells = [row[places[0]] for places in self._places.values() for row in self._rows]
        if not any("," in cell for cell in cells):
            return {"."}
        return {mark for each in map(_readings, set(cells)) if len(each) == 1 for mark in each}


def headings(name: str, field: Column) -> list[str]:
    """The columns that hold a field: `name`, or `name[0]`, `name[1]`, ... for an array."""
    size = math.prod(field.shape)
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


def read_table(path: PathLike, expected: Collection[str], most_bytes: int = MOST_BYTES) -> Table:
    """Reads a CSV file. Its header is the row that names the most of the `expected` columns.

    Letter case, spaces and a unit in brackets do not count in a heading. Rows above the header,
    blank rows, `#` comments and repeats of the header are passed over. Units may have a row of
    their own.
    """
    path = Path(path)
    text = _read_text(path, most_bytes)
    delimiter, start, header = _find_header(path, text, expected)
    rows = {}
    for number, cells in _rows(path, text, delimiter):
        if number <= start or cells == header or cells[0].startswith(("# ", "##")):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{path}, row {number}: it has {len(cells)} cells, and the header has"
                f" {len(header)}; a cell that holds a {delimiter!r} needs quotes"
            )
        rows[number] = cells + [""] * (len(header) - len(cells))
    if _holds_units(*itertools.islice(rows.values(), 2)):
        units = rows.pop(min(rows))
        header = [f"{a} ({b})" if _key(b) else a for a, b in zip(header, units, strict=False)]
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    last = max(rows)
    if _SUMMARY.fullmatch(label := next(filter(None, rows[last]))):
        raise InputError(f"{path}, row {last}: {label!r} sums up the other rows; delete that row")
    return Table(path, header, rows, expected)


def _holds_units(first: Sequence[str] = (), second: Sequence[str] = ()) -> bool:
    """Whether the row below the header has only words, and the next one has numbers."""
    is_data = any(_readings(cell) or _DATE_OR_MISSING.match(cell) for cell in first)
    return not is_data and any(map(_readings, second))


def _read_text(path: Path, most_bytes: int) -> str:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob(f"*{path.suffix}")))
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook; save its sheet as CSV")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes / 1e6:g} MB")
    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not plain text; save it as CSV in UTF-8")
    return text


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, with their numbers."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None


def _find_header(path: Path, text: str, expected: Collection[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the number and cells of the header."""
    candidates = []
    for delimiter in _DELIMITERS:
        top = list(itertools.islice(_rows(path, text, delimiter), _ROWS_SEARCHED))
        for index, (number, cells) in enumerate(top):
            named = len(_match(cells, expected))
            below = [row for _, row in top[index + 1 : index + 4]]
            fits = bool(below) and all(len(row) == len(cells) for row in below)
            words = sum(bool(cell) and not _readings(cell) for cell in cells)
            if delimiter != " " or fits:  # or else any title's words would be headings
                candidates.append(((named, fits, words), delimiter, number, cells))
    if not candidates:
        raise InputError(f"{path} is empty")
    (named, _, _), delimiter, number, cells = max(candidates, key=lambda each: each[0])
    if not named:
        raise InputError(f"{path} {_lacks(list(expected), cells)}")
    return delimiter, number, cells


def _match(header: Sequence[str], expected: Collection[str]) -> dict[str, list[int]]:
    """The places of the headings that could be each name. Exact spelling comes first."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, heading in enumerate(header):
        bare = heading if heading in expected else _UNIT.sub("", heading)
        if bare in expected:
            exact.setdefault(bare, []).append(place)
        elif key := _key(bare):
            loose.setdefault(key, []).append(place)
    return {name: found for name in expected if (found := exact.get(name, loose.get(_key(name))))}


def _lacks(names: Sequence[str], header: Sequence[str]) -> str:
    for name in names:
        if near := get_close_matches(name, header, n=1):
            return f"has no column {name!r}; is {near[0]!r} a misspelling of it?"
    wanted = " or ".join(map(repr, names[:8]))
    return f"has no column {wanted}; its header is {', '.join(header)[:200]!r}"


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def _unit_key(unit: str) -> str:
    return re.sub(r"deg(rees?)?", "", _key(unit.replace("%", "percent").replace("º", "°")))


def _readings(cell: str) -> dict[str, float]:
    """The finite number that a cell holds, for each decimal mark with which it is one."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate({0x2212: "-", 0x2019: "'"})
    if cell.lower() in _TRUTHS:
        return dict.fromkeys(_NUMBERS, _TRUTHS[cell.lower()])
    readings = {}
    for mark, other in (".,", ",."):
        if _NUMBERS[mark].fullmatch(cell):
            digits = cell.replace(other, "").replace(" ", "").replace("'", "")
            if math.isfinite(number := float(digits.replace(",", "."))):
                readings[mark] = number
    return readings
