"""A table's columns: found by their headings, and read as the values of fields."""

import copy
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from simhitch.contract import Array, Choice, Column, InputError, Real, unknown
from simhitch.contract.errors import say_mended
from simhitch.files.cells import name_key, readings, split_unit, unit_key

TEXT = np.dtypes.StringDType()
"""A short cell takes 16 bytes, where a `str` in a list takes about 65."""

_COUNTERS = ("id", "index", "episode", "no", "nr", "unnamed0", "")  # which are never a field
_FRACTIONS = ("", "1", "fraction", "pu")


class Table:
    """Cells as text. `name in table` tells whether one of the expected columns is there.

    `places` is as `match` gives it. `columns` holds the cells of those places, `numbers` the rows'
    numbers as a spreadsheet shows them, and `first` the whole first row.
    """

    def __init__(
        self,
        path: Path | str,
        header: Sequence[str],
        places: Mapping[str, Sequence[int]],
        columns: dict[int, Array],
        numbers: Array,
        first: Sequence[str],
    ) -> None:
        self.path = path
        self.header = header
        self._places = places
        self._columns = columns
        self._numbers = numbers
        self._first = first
        self._rows = np.arange(len(numbers), dtype=np.int32)
        self._marks = _decimal_marks(columns.values())

    @classmethod
    def of(
        cls,
        path: Path | str,
        columns: Sequence[tuple[str, Array]],
        expected: Collection[str],
        optional: Collection[str] = (),
    ) -> "Table":
        """From headings with their cells, which need no parsing."""
        if not columns or not len(columns[0][1]):
            raise InputError(f"{path} has no rows")
        header, cells = zip(*columns, strict=True)
        places = match(header, expected, optional)
        used = {place: cells[place] for each in places.values() for place in each}
        numbers = np.arange(len(cells[0])) + 1
        return cls(path, header, places, used, numbers, [each[0] for each in cells])

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def where(self, row: int) -> str:
        """The file and row for a message, from a place in the arrays that this table gives."""
        return f"{self.path}, row {self._numbers[self._rows[row]]}"

    def others(self) -> list[str]:
        """The headings of the columns that hold numbers and were not expected."""
        return [
            heading
            for place, heading in enumerate(self.header)
            if place not in self._columns
            and name_key(heading) not in _COUNTERS
            and readings(self._first[place])
        ]

    def unit(self, name: str) -> str:
        """The one in its heading, if any."""
        heading = self.header[self._place(name)]
        return "" if heading == name else split_unit(heading)[1]

    def select(self, rows: Array) -> "Table":
        """Some of the rows. Their cells are not copied."""
        chosen = copy.copy(self)
        chosen._rows = self._rows[rows]
        return chosen

    def release(self) -> None:
        """Frees the cells, for every selection too. `where` still works."""
        self._columns.clear()

    def texts(self, name: str, may_be_empty: bool = False) -> Array:
        cells: Array = self._columns[self._place(name)][self._rows]
        if not may_be_empty and (empty := cells == "").any():
            raise InputError(f"{self.where(empty.argmax())}: the cell of {name!r} is empty")
        return cells

    def numbers(self, name: str, words: Mapping[str, float] | None = None) -> Array:
        """A column as finite numbers, whichever the decimal mark. 50% is 0.5, or 50 under `(%)`.

        `words` gives the value of other cells, in lower case; the empty cell may be among them.
        """
        cells = self.texts(name, may_be_empty="" in (words or ()))
        is_percent = unit_key(self.unit(name)) == "%"
        return self._parse(name, np.strings.rstrip(cells, "% ") if is_percent else cells, words)

    def values(self, name: str, field: Column) -> Array:
        """A field, from the columns that `headings` names. A Choice may be given by name."""
        elements = [self._element(heading, field) for heading in headings(name, field)]
        return np.stack(elements, axis=1).reshape(len(self), *field.shape)

    def unreadable(self, name: str, field: Column) -> Array:
        """The rows in which a field's cell is empty, or a word such as `Bad`."""
        known = {each.casefold() for each in getattr(field, "names", ())}
        cells = np.stack([self.texts(each, may_be_empty=True) for each in headings(name, field)])
        words = [e for e in set(cells.flat) if not readings(e) and e.casefold() not in known]
        return np.asarray(np.isin(cells, np.array(words, TEXT)).any(axis=0))

    def _element(self, name: str, field: Column) -> Array:
        if isinstance(field, Choice) and field.names:
            numbers = self._choices(name, field.names, field.bounds[0].flat[0])
        else:
            numbers = self._quantities(name, getattr(field, "unit", ""), field.bounds[1].max())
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

    def _choices(self, name: str, names: Sequence[str], first: int) -> Array:
        named = {each.casefold(): place for place, each in enumerate(names)}
        named |= {each: place for place, each in enumerate(names)}
        numbers = np.empty(len(self))
        for row, cell in enumerate(self.texts(name)):
            if (place := named.get(cell, named.get(cell.casefold()))) is not None:
                numbers[row] = first + place
            elif readings(cell):
                numbers[row] = self._number(name, row, cell)
            else:
                raise InputError(f"{self.where(row)}: {unknown(name, cell, names)}")
        return numbers

    def _quantities(self, name: str, unit: str, high: float) -> Array:
        given = self.unit(name)
        if given and unit and unit_key(given) != unit_key(unit):
            raise InputError(
                f"{self.path}: column {self.header[self._place(name)]!r} must be in {unit};"
                " convert it, or take the unit out of the heading"
            )
        cells = self.texts(name)
        if not (percent := np.strings.endswith(cells, "%")).any():
            return self._parse(name, cells)
        row = int(percent.argmax())
        found = f"{self.where(row)}: {name!r} is {cells[row][:40]!r}"
        if unit_key(unit) not in ("%", *_FRACTIONS):
            raise InputError(f"{found}, but must be in {unit}")
        # A range that ends at 100 is in percent, and one that ends near 1 is a fraction.
        if unit_key(unit) == "%" or (not unit and high == 100):
            return self._parse(name, np.strings.rstrip(cells, "% "))
        numbers = self._parse(name, cells)
        if not unit and high > 2:
            say_mended(f'{found}, which is read as {numbers[row]:g}; unit = "%" keeps percent')
        return numbers

    def _parse(self, name: str, cells: Array, words: Mapping[str, float] | None = None) -> Array:
        if len(self._marks) == 1 and not words:
            with suppress(ValueError):  # the usual case, many times faster
                plain = cells
                if self._marks == {","}:
                    plain = np.strings.replace(np.strings.replace(cells, ".", "?"), ",", ".")
                if np.isfinite(numbers := plain.astype(float)).all():
                    return numbers
        words = words or {}
        parsed = (
            words[cell.lower()] if cell.lower() in words else self._number(name, row, cell)
            for row, cell in enumerate(cells)
        )
        return np.fromiter(parsed, float, len(cells))

    def _number(self, name: str, row: int, cell: str) -> float:
        found = readings(cell)
        if len(values := set(found.values())) == 1:
            return values.pop()
        if not found:
            raise InputError(f"{self.where(row)}: {name!r} is {cell[:40]!r}, not a finite number")
        if len(self._marks) == 1:
            return found[next(iter(self._marks))]
        raise InputError(
            f"{self.where(row)}: {name!r} is {cell!r}, which could be {min(values):g} or"
            f" {max(values):g}; save it with a decimal point and no thousands separator"
        )

    def _place(self, name: str) -> int:
        if name not in self._places:
            raise InputError(f"{self.path} {lacks([name], self.header)}")
        place, *rest = self._places[name]
        if rest:
            raise InputError(
                f"{self.path}: columns {place + 1} and {rest[0] + 1} could both be {name!r};"
                " rename one"
            )
        heading = self.header[place]
        rivals = [each for each, found in self._places.items() if place in found and each != name]
        if rivals:
            raise InputError(
                f"{self.path}: column {heading!r} could be {name!r} or {rivals[0]!r};"
                " spell it as one of them"
            )
        if len(name) == 1 and split_unit(heading)[0] == name.swapcase() != name:
            # The case of a symbol is its meaning: t is a time, and T a temperature.
            if others := self.others():
                raise InputError(
                    f"{self.path} has no column {name!r}, but has {heading!r} and {others[0]!r};"
                    f" call the right one {name!r}"
                )
            say_mended(f"{self.path}: column {heading!r} is read as {name!r}")
        return place


def headings(name: str, field: Column) -> list[str]:
    """The columns that hold a field: `name`, or `name[0]`, `name[1]`, ... for an array."""
    size = math.prod(field.shape)
    return [name] if size == 1 else [f"{name}[{index}]" for index in range(size)]


def match(
    header: Sequence[str], expected: Collection[str], optional: Collection[str] = ()
) -> dict[str, list[int]]:
    """The places of the headings that could be each name. Exact spelling comes first, and the
    `optional` names get only the headings that are left.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, heading in enumerate(header):
        bare = heading if heading in expected else split_unit(heading)[0]
        if bare in expected:
            exact.setdefault(bare, []).append(place)
        elif key := name_key(bare):
            loose.setdefault(key, []).append(place)
    found = {name: at for name in expected if (at := exact.get(name, loose.get(name_key(name))))}
    if not optional:
        return found
    taken = {place for places in found.values() for place in places}
    left = ["" if place in taken else heading for place, heading in enumerate(header)]
    return match(left, optional) | found


def lacks(names: Sequence[str], header: Sequence[str]) -> str:
    for name in names:
        if near := get_close_matches(name, header, n=1):
            return f"has no column {name!r}; is {near[0]!r} a misspelling of it?"
    wanted = " or ".join(map(repr, names[:8]))
    return f"has no column {wanted}; its header is {', '.join(header)[:200]!r}"


def _decimal_marks(columns: Collection[Array]) -> set[str]:
    """Those of the numbers that can be read in one way only."""

    def with_mark(mark: str, other: str) -> Iterable[str]:
        for cells in columns:
            could = np.strings.count(cells, mark) == 1
            yield from cells[could | (np.strings.count(cells, other) > 1)]

    if not any(np.strings.count(cells, ",").any() for cells in columns):
        return {"."}
    return {
        mark
        for mark, other in (".,", ",.")
        if any(readings(cell).keys() == {mark} for cell in with_mark(mark, other))
    }
