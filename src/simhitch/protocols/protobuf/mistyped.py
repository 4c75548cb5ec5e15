"""Types that the wire does not tell apart, noticed by the numbers that come out."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, SimulatorError

SMALLEST_NORMAL = {"float": 2.0**-126, "double": 2.0**-1022}
_ORDINARY = 1e-9, 1e9  # 23% of all bit patterns
_ENOUGH_PAIRS = 16  # which true doubles imitate once in ten billion times


class TypeCheck:
    """Watches each real field until it has held a value that the other type would not give."""

    def __init__(self) -> None:
        self._smallest: dict[str, float] = {}
        self._halves: dict[str, tuple[set[float], set[float]]] = {}

    def watch(self, name: str, kind: str, is_repeated: bool) -> None:
        self._smallest[name] = SMALLEST_NORMAL[kind]
        if kind == "double" and is_repeated:
            self._halves[name] = set(), set()

    def check(self, columns: Mapping[str, Array]) -> None:
        for name in list(self._smallest):
            self._refuse_integers(name, columns[name])
        for name in list(self._halves):
            self._refuse_floats(name, columns[name])

    def _refuse_integers(self, name: str, values: Array) -> None:
        """A fixed-width integer reads as a subnormal number. A true real can only decay to one."""
        largest = np.abs(values).max(initial=0)
        if largest >= self._smallest[name]:
            del self._smallest[name]
        elif largest > 0:
            raise _mistyped(name, f"is {largest:g}, as it would be", "a fixed integer")

    def _refuse_floats(self, name: str, values: Array) -> None:
        """Two packed floats read as one double. A true double's last digits make no such float."""
        pairs = values.astype("<f8").reshape(-1, 1).view("<f4")
        pairs = np.abs(pairs[pairs[:, 0] != 0])
        if not ((pairs[:, 0] > _ORDINARY[0]) & (pairs[:, 0] < _ORDINARY[1])).all():
            del self._halves[name]
            return
        for seen, half in zip(self._halves[name], pairs.T, strict=True):
            if len(seen) < _ENOUGH_PAIRS:
                seen.update(half.tolist())
        if min(map(len, self._halves[name])) >= _ENOUGH_PAIRS:
            raise _mistyped(name, "holds pairs of floats, as it would", "float, not double")


def _mistyped(name: str, found: str, declared: str) -> SimulatorError:
    cause = f"{found} if the sender declared {declared}"
    return SimulatorError(f"{cause}; give both sides the same schema", field=name)
