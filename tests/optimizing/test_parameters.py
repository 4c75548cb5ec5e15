import numpy as np
import pytest

from simhitch.optimizing.parameters import Parameter, Tunable, natural_scale


@pytest.mark.parametrize(
    ("low", "high", "middle"),
    [(0.01, 100, 1), (-1000, -10, -100), (2, 8, 5), (-5, 5, 0), (0, 300, 38.08)],
)
def test_a_range_of_decades_is_searched_by_decades(low, high, middle):
    parameter = Parameter(("x",), low, high, natural_scale(low, high))
    assert [parameter.value(each) for each in (0, 0.5, 1)] == pytest.approx(
        [low, middle, high], 1e-3
    )
    assert parameter.position(middle) == pytest.approx(0.5, abs=1e-4)


def test_each_whole_number_has_an_equal_share_and_is_an_int():
    values = list(map(Parameter(("n",), 2, 5, is_whole=True).value, (np.arange(40) + 0.5) / 40))
    assert values == [2] * 10 + [3] * 10 + [4] * 10 + [5] * 10
    assert {type(each) for each in values} == {int}


def test_a_number_deep_in_an_argument_is_replaced_in_a_copy():
    arguments = {"gains": (1, {"a": [2, 3]})}
    tunable = Tunable("rule", arguments, [Parameter(("gains", 1, "a", 0), 0, 9)])
    assert str(tunable.controller((7.5,))) == "rule(gains=(1, {'a': [7.5, 3]}))"
    assert arguments == {"gains": (1, {"a": [2, 3]})}
    assert tunable.parameters[0].name == "gains[1].a[0]"
