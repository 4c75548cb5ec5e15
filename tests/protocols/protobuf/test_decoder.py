import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simhitch.contract import Choice, InputError, Integer, Real, SimulatorError
from simhitch.protocols.protobuf import MessageDecoder
from tests.protos import Plant, message

Pair = message("Pair", "double a", "double b")


def decode(message_class, *observations, **lengths):
    columns = MessageDecoder(message_class, lengths).decode(observations)
    return {name: column.tolist() for name, column in columns.items()}


def test_fields_follow_the_schema():
    decoder = MessageDecoder(Plant, {"readings": 3, "orders": 2, "orders.steps": 4, "stock": 2})
    assert list(decoder.fields.items()) == [
        ("level", Real()),
        ("queue", Integer(0)),
        ("open", Integer(0, 1)),
        ("mode", Choice(3, names=("IDLE", "RUN", "FAULT"))),
        ("has_target", Integer(0, 1)),
        ("target", Real()),
        ("has_pump", Integer(0, 1)),
        ("pump.speed", Real()),
        ("readings_count", Integer(0, 3)),
        ("readings", Real(shape=(3,))),
        ("orders_count", Integer(0, 2)),
        ("orders.size", Integer(shape=(2,))),
        ("orders.steps_count", Integer(0, 4, shape=(2,))),
        ("orders.steps", Choice(3, shape=(2, 4), names=("IDLE", "RUN", "FAULT"))),
        ("stock_count", Integer(0, 2)),
        ("stock.key", Integer(shape=(2,))),
        ("stock.value", Real(shape=(2,))),
    ]
    assert decoder.left_out == ["label", "parent", "tags"]


def test_a_batch_of_full_and_empty_messages():
    full = Plant(
        level=1.5,
        queue=7,
        open=True,
        mode="FAULT",
        target=0.0,
        pump={"speed": 0.25},
        readings=[1, 0],
        orders=[{"size": -3, "steps": ["RUN", "FAULT"]}],
        stock={9: 2.0, 4: 1.0},
        label="left out",
        tags={"a": 1},
    )
    lengths = {"readings": 3, "orders": 2, "orders.steps": 2, "stock": 2}
    assert decode(Plant, full.SerializeToString(), b"", **lengths) == {
        "level": [1.5, 0],
        "queue": [7, 0],
        "open": [1, 0],
        "mode": [2, 0],
        "has_target": [1, 0],
        "target": [0, 0],
        "has_pump": [1, 0],
        "pump.speed": [0.25, 0],
        "readings_count": [2, 0],
        "readings": [[1, 0, 0], [0, 0, 0]],
        "orders_count": [1, 0],
        "orders.size": [[-3, 0], [0, 0]],
        "orders.steps_count": [[2, 0], [0, 0]],
        "orders.steps": [[[1, 2], [0, 0]], [[0, 0], [0, 0]]],
        "stock_count": [2, 0],
        "stock.key": [[4, 9], [0, 0]],
        "stock.value": [[1, 2], [0, 0]],
    }


@pytest.mark.parametrize(
    "form", [bytes, bytearray, memoryview, Pair.FromString, lambda b: np.frombuffer(b, np.uint8)]
)
def test_a_zero_shortens_the_message_in_any_form(form):
    assert decode(Pair, form(Pair(a=0, b=2).SerializeToString())) == {"a": [0], "b": [2]}


@settings(max_examples=60, deadline=None)
@given(
    readings=st.lists(st.sampled_from([0.0, 1.0, -2.5]), max_size=4),
    queue=st.integers(0, 2**32 - 1),
    target=st.sampled_from([None, 0.0, 3.0]),
    padding=st.integers(0, 20),
)
def test_padding_is_told_from_zeros_that_end_a_message(readings, queue, target, padding):
    sent = Plant(readings=readings, queue=queue, target=target)
    padded = np.frombuffer(sent.SerializeToString() + bytes(padding), np.uint8)
    got = decode(Plant, *np.stack([padded, padded]), readings=4)
    assert got["readings"][1] == readings + [0] * (4 - len(readings))
    assert (got["queue"][1], got["has_target"][1]) == (queue, target is not None)


@pytest.mark.parametrize(
    ("sender", "complaint"),
    [
        (["float a"], "'a' is declared as double, but was sent as a float or fixed32"),
        (["int32 a"], "'a' is declared as double, but was sent as an integer"),
        (["fixed64 a"], "'a' is .*e-323, as it would be if the sender declared a fixed integer"),
        (["double b", "double c", "double a"], "Pair has no field number 3"),
    ],
)
def test_a_sender_with_another_schema_is_refused(sender, complaint):
    with pytest.raises(SimulatorError, match=complaint):
        decode(Pair, message("Other", *sender)(a=5).SerializeToString())


def test_a_wrong_type_is_found_inside_a_repeated_message():
    order = message("Order", "float size")(size=2).SerializeToString()
    sender = message("Other", *(f"bool f{n}" for n in range(7)), "repeated bytes orders")
    with pytest.raises(SimulatorError, match=r"'orders\.size' is declared as sint32"):
        decode(Plant, sender(orders=[order]).SerializeToString())


def test_packed_floats_are_not_read_as_doubles():
    floats, doubles = (message("List", f"repeated {kind} x") for kind in ("float", "double"))
    rows = np.random.default_rng(0).normal(20, 5, (200, 4))
    with pytest.raises(SimulatorError, match="are not a List"):
        decode(doubles, floats(x=[1, 2, 3]).SerializeToString())
    decoder = MessageDecoder(doubles)
    with pytest.raises(SimulatorError, match="'x' holds pairs of floats.*float, not double"):
        for row in rows[:8]:
            decoder.decode_one(floats(x=row).SerializeToString())

    clock = 1.7e9 + 256 + np.arange(800).reshape(200, 4) / 1000
    for true in (rows, rows.round(2), rows.round(), rows.astype(np.float32), clock):
        decoder = MessageDecoder(doubles, {"x": 4})
        assert [decoder.decode_one(doubles(x=row))["x"].tolist() for row in true] == true.tolist()


def test_a_real_may_decay_to_a_subnormal_number():
    decoder = MessageDecoder(Pair)
    decoder.decode_one(Pair(a=1))
    assert decoder.decode_one(Pair(a=1e-320))["a"] == 1e-320


@pytest.mark.parametrize(
    ("observation", "complaint"),
    [
        (Plant(level=1).SerializeToString()[:-2], "7 bytes are not a works.Plant"),
        (b"\x10\x01\x00\x00\x07\x00", "6 bytes are not a works.Plant"),
        (b"\xff" * 12 + b"\0", "13 bytes are not a works.Plant"),
        (np.zeros(9, np.float32), r"not a float32 array of shape \(9,\)"),
        ("text", "not 'text'"),
        (Plant(mode=3), "'mode' is 3, which its enum does not declare"),
        (Plant(readings=range(17)), "17 entries, but room for 16.*lengths={'readings': N}"),
    ],
)
def test_bad_observations_name_their_cause(observation, complaint):
    with pytest.raises(SimulatorError, match=complaint):
        decode(Plant, observation)


def test_an_integer_past_int64_is_refused():
    Large = message("Large", "uint64 one", "repeated uint64 many")
    for sent, name in (Large(one=2**63), "one"), (Large(many=[1, 2**63]), "many"):
        with pytest.raises(SimulatorError, match=f"'{name}' is .* too large for int64"):
            decode(Large, sent)


def test_proto2_has_required_fields():
    Old = message("Old", "required double a", "double b", syntax="proto2")
    assert decode(Old, Old(a=1)) == {"a": [1], "has_b": [0], "b": [0]}
    with pytest.raises(SimulatorError, match="'a' is required in Old, but was not sent"):
        decode(Old, Old(b=1))


def test_added_columns_do_not_take_the_names_of_fields():
    Clash = message("Clash", "repeated int32 jobs", "int32 jobs_count")
    got = decode(Clash, Clash(jobs=[4], jobs_count=9), jobs=1)
    assert got == {"jobs_count_": [1], "jobs": [[4]], "jobs_count": [9]}


@pytest.mark.parametrize(
    ("lengths", "complaint"),
    [
        ({"reading": 3}, "did you mean 'readings'"),
        ({"readings": 0}, "the length of readings must be a whole number"),
        ({"orders": 10**5, "orders.steps": 10**5}, "passes the limit"),
        (3, "lengths must be a dict"),
    ],
)
def test_bad_lengths_are_refused(lengths, complaint):
    with pytest.raises(InputError, match=complaint):
        MessageDecoder(Plant, lengths)


def test_a_message_without_numbers_is_refused():
    with pytest.raises(InputError, match="Note has no numbers"):
        MessageDecoder(message("Note", "string text"))
