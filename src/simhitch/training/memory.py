"""What a policy's memory holds."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import Array, Role, setpoint_of
from simhitch.encoding.codec import ActionCodec, ObservationCodec, Scaling, declared_scaling
from simhitch.policy import Layer, Memory
from simhitch.training.architecture import has_branch

Lags = tuple[float, ...]

_LARGE_ERROR = 0.3  # in standard deviations of the field


def make_memory(
    role: Role, scaling: Mapping[str, Scaling], lags: Lags = (), usual: Array | None = None
) -> Memory | None:
    """Rate limits need the last action, even where nothing else is remembered. At the first step,
    that is the declared one; or the `usual` one, where no rate limit starts from it.
    """
    if not (lags or role.rate_limited):
        return None
    codec, actions = flat_codec(role, scaling), ActionCodec(role.action)
    first = np.zeros(actions.width, np.float32)
    for name, (center, _) in declared_scaling(role.action).items():
        middle, scale = actions.scaling[name]
        center = np.clip(center, *role.action[name].bounds)
        first[actions.spans[name]] = np.ravel((center - middle) / scale)
    if usual is not None and not role.rate_limited:
        first[:] = usual
    return Memory(codec.width, first, lags, _errors(role, codec) if lags and role.loops else None)


def lag_chains(role: Role) -> tuple[Lags, ...]:
    """The usual time constants, in steps: three exact delays, and then ever longer means. For few
    numbers also a finer chain, which resolves a dead time; and for many, only a shorter one.
    """
    numbers = flat_codec(role, {}).width + ActionCodec(role.action).width
    if numbers >= 24:
        return ((1, 4, 16),)
    usual, fine = (1, 1, 1, 2, 4, 8, 16, 32), (1, 1, 1, 1.5, 1.5, 2, 2, 2, 3, 3, 4, 8, 16, 32)
    return (usual, fine) if numbers <= 12 else (usual,)


def flat_codec(role: Role, scaling: Mapping[str, Scaling]) -> ObservationCodec:
    """Of the fields that can be remembered: all but Sets and images."""
    fields = {name: each for name, each in role.observation.items() if not has_branch(each)}
    return ObservationCodec(fields, {n: each for n, each in scaling.items() if n in fields})


def _errors(role: Role, codec: ObservationCodec) -> Layer:
    """The tracking errors are linear in the inputs, so their values at 0 and at each 1 fix them."""
    points = np.eye(codec.width + 1, codec.width, k=-1)
    observation = {
        name: center + scale * points[:, codec.spans[name]].reshape(-1, *center.shape)
        for name, (center, scale) in codec.scaling.items()
    }
    errors = [
        (setpoint_of(field, observation) - observation[name]) / codec.scaling[name].scale
        for name, field in role.loops.items()
    ]
    table = np.hstack([each.reshape(len(points), -1) for each in errors]) / _LARGE_ERROR
    return Layer((table[1:] - table[0]).T.astype(np.float32), table[0].astype(np.float32))
