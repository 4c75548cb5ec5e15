"""A binary heap of timers, in order of time and then of setting. The caller keeps its size."""

import numpy as np

from simhitch.contract import Array
from simhitch.sims.routing.kernel.jit import Record, jit

TIMER = np.dtype(
    [("time", "f8"), ("order", "i8"), ("event", "u4"), ("subject", "u4"), ("rate", "f8")]
)

# What happens when a timer fires, and what its subject is.
ARRIVAL = 0  # a source
CHANGE = 1  # a row of the schedule
STARTED = 2  # a flow's slot, as for the next three
PROCESSED = 3
HELD = 4
HOPPED = 5
LEFT_NODE = 6  # an instance, numbered across the network
LEFT_LINK = 7  # a link


@jit
def push(
    heap: Array, size: int, time: float, order: int, event: int, subject: int, rate: float
) -> None:
    """`order` must exceed that of every timer in the heap."""
    place = size
    while place > 0 and time < heap[(place - 1) // 2].time:
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    timer = heap[place]
    timer.time, timer.order = time, order
    timer.event, timer.subject, timer.rate = event, subject, rate


@jit
def remove_first(heap: Array, size: int) -> None:
    last = heap[size - 1]
    place, child = 0, 1
    while child < size - 1:
        if child + 1 < size - 1 and _precedes(heap[child + 1], heap[child]):
            child += 1
        if _precedes(last, heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = last


@jit
def _precedes(one: Record, other: Record) -> bool:
    earlier: bool = one.time < other.time or (one.time == other.time and one.order < other.order)
    return earlier
