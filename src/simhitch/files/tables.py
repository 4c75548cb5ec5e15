"""The one reader of tables, as people, spreadsheets and plant historians save them.

It finds the rows that are data. None that may be data is left out without a note.
"""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from simhitch.contract import Array, InputError, unknown
from simhitch.contract.errors import say_mended
from simhitch.files.atomic import PathLike
from simhitch.files.cells import readings, unit_key
from simhitch.files.columns import TEXT, Table, lacks, match

MOST_BYTES = 200_000_000
_DELIMITERS = ",;\t| "
_ROWS_SEARCHED = 100  # for the header
_CELLS_AT_ONCE = 5000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
_LINE = re.compile(rb"[^\r\n]+")
_DATE = re.compile(r"\d[-/:.]\d")
_MISSING = re.compile(r"#\w|(n/?a|nan|null|none|bad|-?inf)\b", re.IGNORECASE)
_SUMMARY = re.compile(
    r"(?:(?P<total>(.* |sub-?)?totals?|sum|summe|gesamt)"
    r"|(?P<extreme>(min|max)(imum)?)"
    r"|average|avg|mean|median|count|std?\.? ?(dev)?|standard deviation|mittelwert|durchschnitt)"
    r"\.?( of .*| \(.*\))?:?",
    re.IGNORECASE,
)

_Row: TypeAlias = tuple[int, list[str]]
"""Its number as a spreadsheet shows it, and its cells."""


def read_table(
    path: PathLike,
    expected: Collection[str],
    most_bytes: int = MOST_BYTES,
    *,
    optional: Collection[str] = (),
    units: Collection[str] = (),
) -> Table:
    """Reads a CSV file. Its header is the row that names the most of the `expected` columns.

    Letter case, spaces and a unit in brackets do not count in a heading. Titles, blank rows, `#`
    comments and repeats of the header are passed over. Units may have a row of their own, which is
    certain if it holds one of `units`.
    """
    path = Path(path)
    file = _find_header(path, _read_text(path, most_bytes), expected, optional)
    places = match(file.header, expected, optional)
    used = sorted({place for each in places.values() for place in each})
    header, rows = file.header, file.data(used)
    top = list(itertools.islice(rows, 2))
    if len(top) == 2 and _holds_units(top[0][1], top[1][1], used):
        number, given = top.pop(0)
        if not {unit_key(each) for each in units if each} & set(map(unit_key, given)):
            say_mended(f"{path}, row {number}: it holds no number, so it is read as units")
        header = [f"{a} ({b})" if unit_key(b) else a for a, b in zip(header, given, strict=False)]
    if not top:
        raise InputError(f"{path} has no rows below its header")
    numbers, columns = _columns(itertools.chain(top, rows), used, file)
    return Table(path, header, places, columns, numbers, top[0][1])


@dataclass(frozen=True)
class _File:
    path: Path
    content: bytes
    """In UTF-8, since a stream over a `str` takes four bytes for each character."""
    delimiter: str
    start: int
    """The number of the header's row."""
    header: list[str]

    def data(self, used: Collection[int]) -> Iterator[_Row]:
        """The rows that are data, each at least as long as the header."""
        width = len(self.header)
        summaries: list[tuple[int, int, re.Match[str]]] = []
        count = 0
        for count, (number, cells) in enumerate(self._uncommented(), 1):
            if any(cells[width:]):
                raise InputError(
                    f"{self.path}, row {number}: it has {len(cells)} cells, and the header has"
                    f" {width}; a cell that holds a {self.delimiter!r} needs quotes"
                )
            place = _label_place(cells)
            if place is not None and (label := _SUMMARY.fullmatch(cells[place])):
                if label["total"]:
                    raise self._summary_error(number, label)
                if place not in used:  # where it is an alternative's name, or else no number
                    summaries.append((count, number, label))
            yield number, cells + [""] * (width - len(cells))
        if not summaries:
            return
        # Cases may be called min, mean and max, but a block of statistics comes below them all.
        first, number, label = summaries[0]
        is_block = first > 1 and first + len(summaries) - 1 == count
        if is_block and not all(each["extreme"] for _, _, each in summaries):
            raise self._summary_error(number, label)
        say_mended(
            f"{self.path}, row {number}: {label[0]!r} is read as data; delete that row if it sums"
            " up the others"
        )

    def _summary_error(self, number: int, label: re.Match[str]) -> InputError:
        return InputError(
            f"{self.path}, row {number}: {label[0]!r} sums up the other rows; delete that row"
        )

    def _uncommented(self) -> Iterator[_Row]:
        # Where every row begins with #, that is part of a name, as in batch "# 1".
        has_comments = any(
            not cells[0].startswith("#") and any(map(readings, cells)) for _, cells in self._body()
        )
        left_out = []
        for number, cells in self._body():
            if cells[0].startswith(("# ", "##")):
                if not any(map(readings, cells[1:])):
                    continue
                if has_comments and cells[0].strip("#"):  # ##### is a column that was too narrow
                    left_out.append(number)
                    continue
            yield number, cells
        if left_out:
            say_mended(
                f"{self.path}, row {left_out[0]}: it begins with #, so it is left out"
                f" ({len(left_out):,} in all)"
            )

    def _body(self) -> Iterator[_Row]:
        """The rows below the header, but for its repeats."""
        width = len(self.header)
        for number, cells, has_line_break in _rows(self.path, self.content, self.delimiter):
            if cells == self.header:
                continue
            if has_line_break and any(map(self._holds_rows, cells)):
                raise _open_quote(self.path, number)
            if number > self.start:
                yield number, cells
            elif 2 * sum(map(_is_value, cells)) > width and not cells[0].startswith("#"):
                say_mended(
                    f"{self.path}: the rows above the header in row {self.start} hold numbers,"
                    " and are left out"
                )

    def _holds_rows(self, cell: str) -> bool:
        """Whether a quoted cell has swallowed rows, and is not just a note of several lines."""
        least = max(min(2, len(self.header)), len(self.header) // 2)
        lines = [line.split(self.delimiter) for line in cell.splitlines()]
        return any(
            len(line) >= least and any(readings(each.strip()) for each in line) for line in lines
        )


def _read_text(path: Path, most_bytes: int) -> bytes:
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob(f"*{path.suffix}")))
    if path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path} is a workbook; save its sheet as CSV")
    if path.stat().st_size > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes / 1e6:g} MB")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty")
    from bs4 import UnicodeDammit  # slow to import

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path} is not plain text; save it as CSV in UTF-8")
    return text.encode(errors="replace")


def _rows(path: Path, content: bytes, delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """The rows that are not blank, with their numbers and whether they take several lines."""
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    number = line = 0
    try:
        for number, cells in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells, reader.line_num > line + 1
            line = reader.line_num
    except csv.Error as error:
        if reader.line_num > line + 1:
            raise _open_quote(path, number + 1) from None
        raise InputError(f"{path}, row {number + 1}: {error}") from None


def _open_quote(path: Path, number: int) -> InputError:
    return InputError(
        f'{path}, row {number}: a quote (") is not closed in this row, so the next rows would'
        " become part of its cell; close it or delete it"
    )


def _find_header(
    path: Path, content: bytes, expected: Collection[str], optional: Collection[str]
) -> _File:
    candidates = []
    for delimiter in _DELIMITERS:
        top: list[_Row] = []
        with suppress(InputError):  # which comes again, if this is the right delimiter
            for number, cells, _ in itertools.islice(
                _rows(path, content, delimiter), _ROWS_SEARCHED
            ):
                top.append((number, cells))
        for index, (_, cells) in enumerate(top):
            named = len(match(cells, expected, optional))
            below = [row for _, row in top[index + 1 : index + 4]]
            fits = bool(below) and all(len(row) == len(cells) for row in below)
            words = sum(bool(cell) and not readings(cell) for cell in cells)
            if delimiter != " " or fits:  # or else any title's words would be headings
                start = next(number for number, row in top if row == cells)
                file = _File(path, content, delimiter, start, cells)
                candidates.append(((named, fits, words), file))
    if not candidates:
        raise InputError(f"{path} is empty, or is not a table")
    (named, _, _), file = max(candidates, key=lambda each: each[0])
    if not named:
        raise InputError(f"{path} {lacks(list(expected), file.header)}")
    return file


def _is_value(cell: str) -> bool:
    return bool(readings(cell) or _DATE.search(cell))


def _holds_units(first: Sequence[str], second: Sequence[str], used: Collection[int]) -> bool:
    """Whether the row below the header has only words, and the next one has numbers."""
    is_data = any(_is_value(cell) or _MISSING.match(cell) for cell in first)
    return not is_data and any(first[place] for place in used) and any(map(readings, second))


def _label_place(cells: Sequence[str]) -> int | None:
    """Where a row's name would be: in its first cell that is filled, or after a running number."""
    for place, cell in enumerate(cells):
        if cell and (place or not cell.isdecimal()):
            return place if cell[0].isalpha() else None
    return None


def _columns(
    rows: Iterator[_Row], used: Sequence[int], file: _File
) -> tuple[Array, dict[int, Array]]:
    """The rows' numbers, and the cells of the columns that are used.

    They are filled in place, since joining chunks would take twice the memory.
    """
    most = sum(1 for _ in _LINE.finditer(file.content))
    numbers = np.empty(most, np.int32)
    columns = {place: np.empty(most, TEXT) for place in used}
    end = 0
    while chunk := list(itertools.islice(rows, 1 + _CELLS_AT_ONCE // len(file.header))):
        start, end = end, end + len(chunk)
        numbers[start:end] = [number for number, _ in chunk]
        for place, column in columns.items():
            column[start:end] = [cells[place] for _, cells in chunk]
    return numbers[:end], {place: column[:end] for place, column in columns.items()}
