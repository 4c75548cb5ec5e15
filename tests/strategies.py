"""Generated fields, and values that fit them."""

import numpy as np
from hypothesis import strategies as st

from simhitch import Choice, Integer, Real, Set
from simhitch.contract import columns

_names = st.text("abcé_ ", min_size=1, max_size=3)
_shapes = st.lists(st.integers(1, 3), max_size=2).map(tuple)


@st.composite
def column_fields(draw):
    shape, low, span = draw(_shapes), draw(st.integers(-50, 50)), draw(st.integers(1, 40))
    counts = 1 + np.arange(np.prod(shape, dtype=int)).reshape(shape) % 3 + span % 3
    return draw(
        st.sampled_from(
            [
                Real(low, low + span / 4, shape=shape, unit="m"),
                Real(low, shape=shape, typical=low + 1, scale=span),
                Real(shape=shape),
                Integer(low, low + span, shape=shape),
                Choice(counts, shape=shape, first=low),
            ]
        )
    )


action_fields = st.dictionaries(_names, column_fields(), min_size=1, max_size=4)
observation_fields = st.dictionaries(
    _names,
    column_fields() | st.builds(Set, action_fields, st.integers(1, 3)),
    min_size=1,
    max_size=4,
)


def values_of(fields, rows, seed):
    rng, values = np.random.default_rng(seed), {}
    for name, field in columns(fields).items():
        low, high = (end.clip(-100, 100) for end in field.bounds)
        size = (rows, *field.shape)
        if isinstance(field, Real):
            values[name] = rng.uniform(low, high, size)
        else:
            values[name] = rng.integers(low.astype(int), high.astype(int), size, endpoint=True)
    return values
