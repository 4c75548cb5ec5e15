"""What any policy's ONNX graph is made of: its inputs and outputs, nodes and constants."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from simhitch.contract import Choice, Real, Role, Set
from simhitch.encoding.codec import leaves
from simhitch.exporting.codegen.text import distinct

_OPSET, _IR_VERSION = 17, 8  # old enough for most runtimes


def memory_names(role: Role) -> list[str]:
    """Of the input and the output."""
    return distinct(["memory", "next_memory"], [*role.columns, *role.action])


class Graph:
    """A value is its name. Real numbers come and go as float32, and are `precision` inside."""

    def __init__(self, role: Role, precision: type[np.floating]) -> None:
        self.role = role
        self._precision = precision
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []

    def model(self) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="simhitch",
        )
        helper.set_model_props(model, {"simhitch.role": json.dumps(self.role.to_json())})
        return model

    def observe(self, pooled: Sequence[str] = ()) -> None:
        """Declares an input for each column. A Set that is `pooled` has any number of slots."""
        for name, field in self.role.observation.items():
            leading: list[str | int] = ["rows"]
            if isinstance(field, Set):
                self._input(name, TensorProto.INT64, leading)
                leading = ["rows", f"{name}_slots" if name in pooled else field.most]
            for leaf, each in leaves({name: field}).items():
                kind = TensorProto.INT64 if isinstance(each, Choice) else TensorProto.FLOAT
                self._input(leaf, kind, [*leading, *each.shape])

    def memory(self, size: int) -> str:
        self._input(name := memory_names(self.role)[0], TensorProto.FLOAT, ["rows", size])
        return self.real(name)

    def remember(self, state: str, size: int) -> None:
        self._output(memory_names(self.role)[1], state, TensorProto.FLOAT, [size])

    def best(self, name: str, scores: str) -> str:
        """For each element of a Choice action, the allowed alternative with the highest score."""
        field, mask = self.role.action[name], f"allowed.{name}"
        assert isinstance(field, Choice)
        # An input that may be left out: a constant of the same name is its default.
        self._input(mask, TensorProto.BOOL, [None, field.alternatives])
        self._constants.append(
            numpy_helper.from_array(np.ones((1, field.alternatives), bool), mask)
        )
        scores, ends = self.op("Where", mask, scores, -np.inf), np.cumsum(field.counts)
        groups = [
            self.part(scores, slice(e - n, e)) for n, e in zip(field.counts, ends, strict=True)
        ]
        best = self.join([self.op("ArgMax", each, axis=1) for each in groups])
        return self.op("Add", best, np.ravel(field.bounds[0]))

    def act(self, name: str, flat: str) -> None:
        field = self.role.action[name]
        kind = TensorProto.FLOAT if isinstance(field, Real) else TensorProto.INT64
        output = f"action.{name}" if name in self.role.columns else name
        self._output(output, self.op("Reshape", flat, [-1, *field.shape]), kind, field.shape)

    def flat(self, name: str, shape: tuple[int, ...], leading: int = 1) -> str:
        return self.op("Reshape", name, [0] * leading + [math.prod(shape)])

    def part(self, x: str, span: slice) -> str:
        return self.op("Slice", x, [span.start], [span.stop], [1])

    def join(self, parts: Sequence[str], axis: int = 1) -> str:
        return self.op("Concat", *parts, axis=axis)

    def clip(self, x: Any, low: Any, high: Any) -> str:
        return self.op("Min", self.op("Max", x, low), high)

    def real(self, x: str) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(self._precision)))

    def rounded(self, x: str) -> str:
        """To float32, where the runtime rounds."""
        is_single = self._precision is np.float32
        return x if is_single else self.real(self.op("Cast", x, to=TensorProto.FLOAT))

    @contextmanager
    def in_float32(self) -> Iterator[None]:
        """For operators that runtimes have in no other type."""
        before, self._precision = self._precision, np.float32
        yield
        self._precision = before

    def op(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        output = f"/{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _input(self, name: str, kind: int, shape: Sequence[str | int | None]) -> None:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))

    def _output(self, name: str, x: str, kind: int, shape: Sequence[int]) -> None:
        self._nodes.append(helper.make_node("Cast", [x], [name], to=kind))
        self._outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"/constant_{len(self._constants)}"
        with np.errstate(over="ignore"):
            typed = array.astype(self._precision if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(typed, name))
        return name


def alternatives_of(field: Choice) -> tuple[Any, Any]:
    """For each alternative of a Choice, its element and its value."""
    element = np.repeat(np.arange(len(field.counts)), field.counts)
    place = np.arange(field.alternatives) - (np.cumsum(field.counts) - field.counts)[element]
    return element, place + field.bounds[0].ravel()[element]
