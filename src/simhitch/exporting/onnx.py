"""Writes a policy as ONNX, once ONNX Runtime has given the same actions as the original."""

from pathlib import Path

import numpy as np

from simhitch.contract import Array, Choice, Column, Real, Set, SimhitchError
from simhitch.encoding.codec import declared_scaling, width
from simhitch.files.atomic import replacing
from simhitch.loading.extras import needs
from simhitch.policy.role import RolePolicy

with needs("onnx", "export to ONNX"):
    import onnx
    import onnxruntime

    from simhitch.exporting.onnx_graph import to_model

TRIALS = 256
_TOLERANCE = 1e-4  # of an action's half range
_MOST_TIES = 0.01  # rounding may break a near tie between two alternatives the other way


def write_onnx(policy: RolePolicy, path: Path) -> float:
    """Returns the largest difference in a real action, as a share of its half range."""
    model = to_model(policy)
    onnx.checker.check_model(model, full_check=True)
    data = model.SerializeToString()
    difference = _difference(policy, data)
    with replacing(path) as partial:
        partial.write_bytes(data)
    return difference


def _difference(policy: RolePolicy, model: bytes) -> float:
    rng = np.random.default_rng(0)
    observation = _observations(policy, rng)
    allowed = {name: _mask(each, rng) for name, each in policy.action_codec.choices.items()}
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, quiet, ["CPUExecutionProvider"])
    answers = session.run(None, observation | {f"allowed.{n}": each for n, each in allowed.items()})
    largest = 0.0
    for (name, due), got in zip(policy.act(observation, allowed).items(), answers, strict=True):
        if isinstance(policy.role.action[name], Real):
            scale = np.maximum(policy.action_codec.scaling[name].scale, np.abs(due) / 100)
            largest = max(largest, float(np.max(np.abs(got - due) / scale)))
            agrees = largest <= _TOLERANCE
        else:
            agrees = bool(np.mean(got != due) <= _MOST_TIES)
        if not agrees:
            raise SimhitchError(f"in float32, ONNX gives another {name!r} than the policy does")
    return largest


def _observations(policy: RolePolicy, rng: np.random.Generator) -> dict[str, Array]:
    """Random ones, of the size that the policy is used to."""
    fields = policy.role.observation
    scaling = declared_scaling(fields) | dict(policy.observation_codec.scaling)

    def draw(name: str, column: Column) -> Array:
        size = (TRIALS, *column.shape)
        if isinstance(fields.get(name), Set) or isinstance(column, Choice):
            low, high = (end.astype(np.int64) for end in column.bounds)
            return rng.integers(low, high, size, endpoint=True)
        return rng.normal(*scaling[name], size).clip(*column.bounds).astype(np.float32)

    return {name: draw(name, column) for name, column in policy.role.columns.items()}


def _mask(field: Choice, rng: np.random.Generator) -> Array:
    mask = rng.random((TRIALS, width(field))) < 0.7
    mask[:, np.cumsum(field.counts) - 1] = True
    return mask
