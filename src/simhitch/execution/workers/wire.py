"""Pickles calls and frames in a third of the usual time, which is most of what a worker costs."""

import copyreg
import io
import pickle
from operator import attrgetter
from typing import Any

import numpy as np

from simhitch.contract import Actions, Array, Frame, Rows
from simhitch.execution.workers.calls import Call


def _array(array: Array) -> Any:
    if array.dtype.kind not in "fiub":
        return array.__reduce__()
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()))


def _by_position(kind: Any) -> Any:
    members = attrgetter(*kind.__slots__)
    return lambda record: (kind, members(record))


class _Pickler(pickle.Pickler):
    dispatch_table = (
        copyreg.dispatch_table
        | {np.ndarray: _array}
        | {kind: _by_position(kind) for kind in (Actions, Call, Frame, Rows)}
    )


def dumps(message: object) -> bytes:
    """For `pickle.loads`."""
    _Pickler(file := io.BytesIO(), 5).dump(message)
    return file.getvalue()
