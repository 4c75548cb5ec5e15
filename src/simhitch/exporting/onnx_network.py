"""A network as an ONNX graph. It mirrors `RolePolicy.step`, with its codecs and its memory."""

import math
from collections.abc import Sequence

import numpy as np

from simhitch.contract import Choice, Column, Real, Set
from simhitch.encoding.codec import leaves
from simhitch.exporting.onnx_graph import Graph, alternatives_of
from simhitch.policy import Layer, Memory, RolePolicy
from simhitch.policy.memory import LARGEST_INTEGRAL
from simhitch.policy.network import has_channels_first

_OPERATORS = {"tanh": "Tanh", "relu": "Relu"}
_FLOAT32_OPERATORS = {"leaky_relu": "LeakyRelu", "elu": "Elu"}


def add_network(graph: Graph, policy: RolePolicy) -> None:
    graph.observe(list(policy.network.branches))
    features = {name: _features(graph, policy, name) for name in policy.role.observation}
    state: dict[str, str] = {}
    if memory := policy.memory:
        observed = [x for name, x in features.items() if name not in policy.network.branches]
        state = _observed(graph, memory, observed)
    read = [x for part, x in state.items() if part != "begun"]
    scores = _through(graph, policy.network.layers, graph.join([*features.values(), *read]))
    applied = [
        _act(graph, policy, name, scores, state.get("action")) for name in policy.role.action
    ]
    if memory:
        if "lags" in state:
            chain = graph.join([*observed, state["action"], state["lags"]])
            span = memory.spans["lags"]
            gap = graph.op(
                "Sub", graph.part(chain, slice(0, span.stop - span.start)), state["lags"]
            )
            state["lags"] = graph.op("Add", state["lags"], graph.op("Mul", gap, memory.rates))
        state["action"] = graph.join(applied)
        graph.remember(graph.join(list(state.values())), memory.size)


def _observed(graph: Graph, memory: Memory, observed: Sequence[str]) -> dict[str, str]:
    """The parts of the state that the decision is made in, but for the empty ones."""
    whole, op = graph.memory(memory.size), graph.op
    state = {
        n: graph.part(whole, span) for n, span in memory.spans.items() if span.stop > span.start
    }
    is_new = op("Less", state["begun"], 0.5)
    state["begun"] = op("Max", state["begun"], 1.0)
    state["action"] = op("Where", is_new, memory.first_action.astype(float), state["action"])
    if "lags" in state:
        now = graph.join([*observed, state["action"]] * len(memory.time_constants))
        state["lags"] = op("Where", is_new, now, state["lags"])
    if memory.errors:
        errors = _through(graph, [memory.errors], graph.join(observed))
        damping = op("Add", op("Mul", errors, errors), 1.0)
        integrals = op("Add", state["integrals"], op("Div", errors, op("Mul", damping, damping)))
        state["errors"] = graph.clip(errors, -1.0, 1.0)
        state["integrals"] = graph.clip(integrals, -LARGEST_INTEGRAL, LARGEST_INTEGRAL)
    return state


def _act(graph: Graph, policy: RolePolicy, name: str, scores: str, last: str | None) -> str:
    """Adds an action's output. With a `last` action, returns the scores that stand for the new."""
    codec, field, op = policy.action_codec, policy.role.action[name], graph.op
    scores = graph.part(scores, codec.spans[name])
    if isinstance(field, Choice):
        graph.act(name, best := graph.best(name, scores))
        return _one_hot(graph, field, best) if last else ""
    center, scale = (np.ravel(each).astype(float) for each in codec.scaling[name])
    x = op("Add", op("Mul", scores, scale), center)
    if last and isinstance(field, Real) and field.rate is not None:
        before = op("Add", op("Mul", graph.part(last, codec.spans[name]), scale), center)
        most = np.broadcast_to(field.rate, field.shape).ravel() * policy.dt
        x = graph.clip(x, op("Sub", before, most), op("Add", before, most))
    x = graph.clip(x if isinstance(field, Real) else op("Round", x), *map(np.ravel, field.bounds))
    graph.act(name, x)
    return op("Div", op("Sub", x, center), scale) if last else ""


def _features(graph: Graph, policy: RolePolicy, name: str) -> str:
    field, branch, op = policy.role.observation[name], policy.network.branches.get(name), graph.op
    if isinstance(field, Set):
        return _set(graph, policy, name, field)
    x = _encoded(graph, policy, name, field, 1)
    if not branch:
        return x
    with graph.in_float32():
        x = op("Reshape", graph.real(x), [0, *field.shape])
        if not has_channels_first(field.shape):
            x = op("Transpose", x, perm=[0, 3, 1, 2])
        x = op("Flatten", op("Transpose", _through(graph, branch, x), perm=[0, 2, 3, 1]))
    return graph.real(x)


def _set(graph: Graph, policy: RolePolicy, name: str, field: Set) -> str:
    op, members = graph.op, leaves({name: field})
    x = graph.join([_encoded(graph, policy, leaf, each, 2) for leaf, each in members.items()], 2)
    slots = op("Range", 0, op("Gather", op("Shape", x), 1), 1)
    present = op("Unsqueeze", graph.real(op("Less", slots, op("Unsqueeze", name, [1]))), [2])
    if not (branch := policy.network.branches.get(name)):
        return op("Flatten", op("Mul", graph.join([present, x], 2), present))
    records = op("Mul", _through(graph, branch, x), present)
    count = op("Max", op("ReduceSum", present, [1], keepdims=0), 1.0)
    mean = op("Div", op("ReduceSum", records, [1], keepdims=0), count)
    return graph.join([mean, op("ReduceMax", records, axes=[1], keepdims=0)])


def _encoded(graph: Graph, policy: RolePolicy, name: str, field: Column, leading: int) -> str:
    x, codec = graph.flat(name, field.shape, leading), policy.observation_codec
    if isinstance(field, Choice):
        return _one_hot(graph, field, x)
    x = graph.real(x)
    if name in codec.scaling:
        center, scale = (np.ravel(each).astype(float) for each in codec.scaling[name])
        x = graph.op("Div", graph.op("Sub", x, center), scale)
    if codec.clip < math.inf:
        x = graph.clip(x, -float(codec.clip), float(codec.clip))
    return graph.rounded(x)


def _one_hot(graph: Graph, field: Choice, x: str) -> str:
    element, value = alternatives_of(field)
    return graph.real(graph.op("Equal", graph.op("Gather", x, element, axis=-1), value))


def _through(graph: Graph, layers: Sequence[Layer], x: str) -> str:
    for layer in layers:
        if layer.weight.ndim == 4:
            x = graph.op("Conv", x, layer.weight, layer.bias, strides=[layer.stride] * 2)
        else:
            x = graph.op("Add", graph.op("MatMul", x, layer.weight.T), layer.bias)
        if layer.activation == "silu":
            x = graph.op("Mul", x, graph.op("Sigmoid", x))
        elif layer.activation in _FLOAT32_OPERATORS:
            with graph.in_float32():
                x = graph.op(_FLOAT32_OPERATORS[layer.activation], graph.real(x))
            x = graph.real(x)
        elif layer.activation != "linear":
            x = graph.op(_OPERATORS[layer.activation], x)
    return x
