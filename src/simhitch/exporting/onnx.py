"""Writes a policy as ONNX, once ONNX Runtime has given the same actions as the original."""

from pathlib import Path

import numpy as np

from simhitch.contract import Choice, Real, Set, SimhitchError, take
from simhitch.exporting.agreement import TOLERANCE, action_ranges, drawn_sample
from simhitch.files.atomic import replacing
from simhitch.loading.extras import needs
from simhitch.policy import Pid, RolePolicy
from simhitch.policy.flat import flatten, masks_of, places, typed, unflatten

with needs("onnx", "export to ONNX"):
    import onnx
    import onnxruntime

    from simhitch.exporting.onnx_graph import Graph, memory_names
    from simhitch.exporting.onnx_network import add_network
    from simhitch.exporting.onnx_pid import add_pid

TRIALS = 256
_STEPS = 8  # that the trials are cut into, where there is a memory
_MOST_TIES = 0.01  # rounding may break a near tie between two alternatives the other way


class _Disagrees(SimhitchError):
    pass


def write_onnx(policy: RolePolicy | Pid, path: Path) -> float:
    """Returns the largest difference in a real action, as a share of its range.

    The graph computes in float32, which every runtime has, unless it has a memory or needs more.
    """
    try:
        data, difference = _tried(policy, np.float64 if policy.state_size else np.float32)
    except _Disagrees:
        data, difference = _tried(policy, np.float64)
    with replacing(path) as partial:
        partial.write_bytes(data)
    return difference


def to_model(policy: RolePolicy | Pid, precision: type[np.floating]) -> onnx.ModelProto:
    """An input for each observed column and an output for each action, in physical units."""
    graph = Graph(policy.role, precision)
    if isinstance(policy, Pid):
        add_pid(graph, policy)
    else:
        add_network(graph, policy)
    return graph.model()


def _tried(policy: RolePolicy | Pid, precision: type[np.floating]) -> tuple[bytes, float]:
    model = to_model(policy, precision)
    onnx.checker.check_model(model, full_check=True)
    data = model.SerializeToString()
    return data, _difference(policy, data)


def _difference(policy: RolePolicy | Pid, model: bytes) -> float:
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, quiet, ["CPUExecutionProvider"])
    role, sample = policy.role, drawn_sample(policy, TRIALS)
    readings, masks = (
        unflatten(role.columns, sample.readings),
        masks_of(role.action, sample.allowed),
    )
    observations = typed(role.observation, readings)
    counted = [n for n, f in role.columns.items() if isinstance(f, Choice)]
    counted += [name for name, field in role.observation.items() if isinstance(field, Set)]
    inputs = readings | {name: observations[name] for name in counted}
    inputs |= {f"allowed.{name}": each for name, each in masks.items()}

    rows = TRIALS // _STEPS if policy.state_size else TRIALS
    state = np.zeros((rows, policy.state_size))
    memory = {memory_names(role)[0]: state.astype(np.float32)} if policy.state_size else {}
    due, got = [], []
    for step in (slice(first, first + rows) for first in range(0, TRIALS, rows)):
        actions, state = policy.step(take(observations, step), take(masks, step), state)
        answers = session.run(None, take(inputs, step) | memory)
        memory, state = dict.fromkeys(memory, answers[-1]), state.astype(np.float32)
        due.append(flatten(role.action, actions))
        got.append(flatten(role.action, dict(zip(role.action, answers, strict=False))))

    gaps = np.abs(np.vstack(got) - np.vstack(due)) / action_ranges(role.action, np.vstack(due))
    largest = 0.0
    for name, place in places(role.action).items():
        is_off = ~(gaps[:, place] <= TOLERANCE)
        if isinstance(role.action[name], Real):
            largest = max(largest, float(gaps[:, place].max()))
        if is_off.mean() > (0 if isinstance(role.action[name], Real) else _MOST_TIES):
            raise _Disagrees(f"ONNX gives another {name!r} than the policy does")
    return largest
