"""One role's policy as an ONNX graph, with all that comes before and after its network."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from simhitch.contract import Choice, Column, Real, Set
from simhitch.encoding.codec import width
from simhitch.policy.network import Layer, has_channels_first
from simhitch.policy.role import RolePolicy

_OPSET, _IR_VERSION = 17, 8  # old enough for most runtimes
_OPERATORS = {"tanh": "Tanh", "relu": "Relu", "leaky_relu": "LeakyRelu", "elu": "Elu"}


def to_model(policy: RolePolicy) -> onnx.ModelProto:
    """An input for each observed column and an output for each action, in physical units."""
    graph = _Graph(policy)
    features = graph.join([graph.features(name) for name in policy.role.observation], axis=1)
    scores = graph.through(policy.network.layers, features)
    for name in policy.role.action:
        graph.action(name, scores)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="simhitch",
    )
    helper.set_model_props(model, {"simhitch.role": json.dumps(policy.role.to_json())})
    return model


class _Graph:
    """Mirrors `ObservationCodec`, `Network` and `ActionCodec`. A value is its name."""

    def __init__(self, policy: RolePolicy) -> None:
        self._policy = policy
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.constants: list[onnx.TensorProto] = []

    def features(self, name: str) -> str:
        field = self._policy.role.observation[name]
        branch = self._policy.network.branches.get(name)
        if isinstance(field, Set):
            return self._set(name, field, branch)
        x = self._encoded(name, field, ["rows"])
        if branch:
            x = self._op("Reshape", x, [0, *field.shape])
            if not has_channels_first(field.shape):
                x = self._op("Transpose", x, perm=[0, 3, 1, 2])
            x = self._op(
                "Flatten", self._op("Transpose", self.through(branch, x), perm=[0, 2, 3, 1])
            )
        return x

    def join(self, parts: Sequence[str], axis: int) -> str:
        return self._op("Concat", *parts, axis=axis)

    def through(self, layers: Sequence[Layer], x: str) -> str:
        for layer in layers:
            if layer.weight.ndim == 4:
                x = self._op("Conv", x, layer.weight, layer.bias, strides=[layer.stride] * 2)
            else:
                x = self._op("Add", self._op("MatMul", x, layer.weight.T), layer.bias)
            if layer.activation == "silu":
                x = self._op("Mul", x, self._op("Sigmoid", x))
            elif layer.activation != "linear":
                x = self._op(_OPERATORS[layer.activation], x)
        return x

    def action(self, name: str, scores: str) -> None:
        codec, field = self._policy.action_codec, self._policy.role.action[name]
        x = self._op("Slice", scores, [codec.spans[name].start], [codec.spans[name].stop], [1])
        low, high = (np.ravel(end) for end in field.bounds)
        if isinstance(field, Choice):
            x = self._op("Where", self._mask(name, field), x, -np.inf)
            ends = np.cumsum(field.counts)
            groups = [
                self._op("Slice", x, [e - n], [e], [1])
                for n, e in zip(field.counts, ends, strict=True)
            ]
            x = self._op("Add", self.join([self._op("ArgMax", g, axis=1) for g in groups], 1), low)
        else:
            center, scale = map(np.ravel, codec.scaling[name])
            x = self._op(
                "Min",
                self._op("Max", self._op("Add", self._op("Mul", x, scale), center), low),
                high,
            )
            if not isinstance(field, Real):
                x = self._op("Cast", self._op("Round", x), to=TensorProto.INT64)
        x = self._op("Reshape", x, [-1, *field.shape])
        output = f"action.{name}" if name in self._policy.role.columns else name
        self.nodes.append(helper.make_node("Identity", [x], [output]))
        kind = TensorProto.FLOAT if isinstance(field, Real) else TensorProto.INT64
        self.outputs.append(helper.make_tensor_value_info(output, kind, ["rows", *field.shape]))

    def _set(self, name: str, field: Set, branch: Sequence[Layer] | None) -> str:
        self._input(name, TensorProto.INT64, ["rows"])
        leading: list[str | int] = ["rows", f"{name}_slots" if branch else field.most]
        members = [self._encoded(f"{name}.{m}", each, leading) for m, each in field.fields.items()]
        x = self.join(members, axis=2)
        slots = self._op("Range", 0, self._op("Gather", self._op("Shape", x), 1), 1)
        present = self._op("Less", slots, self._op("Unsqueeze", name, [1]))
        present = self._op("Unsqueeze", self._op("Cast", present, to=TensorProto.FLOAT), [2])
        if not branch:
            return self._op("Flatten", self._op("Mul", self.join([present, x], axis=2), present))
        records = self._op("Mul", self.through(branch, x), present)
        count = self._op("Max", self._op("ReduceSum", present, [1], keepdims=0), 1.0)
        mean = self._op("Div", self._op("ReduceSum", records, [1], keepdims=0), count)
        return self.join([mean, self._op("ReduceMax", records, axes=[1], keepdims=0)], axis=1)

    def _encoded(self, name: str, field: Column, leading: Sequence[str | int]) -> str:
        kind = TensorProto.INT64 if isinstance(field, Choice) else TensorProto.FLOAT
        self._input(name, kind, [*leading, *field.shape])
        x = self._op("Reshape", name, [0] * len(leading) + [math.prod(field.shape)])
        if isinstance(field, Choice):
            element = np.repeat(np.arange(len(field.counts)), field.counts)
            place = np.arange(width(field)) - (np.cumsum(field.counts) - field.counts)[element]
            alternatives = place + field.bounds[0].ravel()[element]
            taken = self._op("Equal", self._op("Gather", x, element, axis=-1), alternatives)
            return self._op("Cast", taken, to=TensorProto.FLOAT)
        codec = self._policy.observation_codec
        if name in codec.scaling:
            center, scale = map(np.ravel, codec.scaling[name])
            x = self._op("Div", self._op("Sub", x, center), scale)
        return self._op("Clip", x, -codec.clip, codec.clip) if codec.clip < math.inf else x

    def _mask(self, name: str, field: Choice) -> str:
        """An input that may be left out: a constant of the same name is its default."""
        mask = f"allowed.{name}"
        self._input(mask, TensorProto.BOOL, [None, width(field)])
        self.constants.append(numpy_helper.from_array(np.ones((1, width(field)), bool), mask))
        return mask

    def _input(self, name: str, kind: int, shape: Sequence[str | int | None]) -> None:
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))

    def _op(self, operator: str, *arguments: Any, **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        output = f"/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array, name = np.asarray(value), f"/constant_{len(self.constants)}"
        with np.errstate(over="ignore"):
            typed = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(typed, name))
        return name
