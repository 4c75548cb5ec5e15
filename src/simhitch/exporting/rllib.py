"""Reads the actors of an RLlib algorithm or module that the user has loaded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from simhitch.contract import Array, InputError
from simhitch.exporting.fitting import ACTIVATIONS, Foreign
from simhitch.policy.network import Layer, through
from simhitch.targets.rllib.masks import MASK, OBSERVATIONS

_TRIALS = 64
_FILTERED = (
    "the algorithm has a MeanStdFilter, whose statistics are not in its module. Save them with"
    " numpy.savez('statistics.npz', mean=..., var=...) and pass statistics='statistics.npz'"
)


def read_modules(loaded: Any, has_statistics: bool) -> dict[str, Foreign]:
    """By module id. A lone module is taken to have had RLlib's default, `normalize_actions`."""
    scales_actions = True
    if isinstance(loaded, Algorithm):
        scales_actions = bool(loaded.config.normalize_actions)
        pipeline = loaded.env_to_module_connector or loaded.env_runner._env_to_module
        pieces = [type(each).__name__ for each in pipeline.connectors]
        if "MeanStdFilter" in pieces and not has_statistics:
            raise InputError(_FILTERED)
        loaded = loaded.env_runner.module
    # Not as_multi_rl_module(), which makes a lone module anew, with fresh weights.
    modules = dict(loaded.items()) if isinstance(loaded, MultiRLModule) else {"": loaded}
    return {name: _actor(module, scales_actions) for name, module in modules.items()}


def _actor(module: Any, scales_actions: bool) -> Foreign:
    observed, acted = module.observation_space, module.action_space
    if isinstance(observed, spaces.Dict) and observed.keys() == {OBSERVATIONS, MASK}:
        observed = observed[OBSERVATIONS]
    if not isinstance(observed, spaces.Box) or len(observed.shape) != 1 or module.is_stateful():
        raise InputError("only a module that observes a flat Box, and has no memory, can be read")
    *hidden, last = _layers(module)
    if isinstance(acted, spaces.Box):  # the means come first, and then the deviations
        means = slice(acted.low.size)
        last = Layer(last.weight[means], last.bias[means])
    _check_against(module, observed, [*hidden, last])
    return Foreign([*hidden, last], _bounds(observed), _bounds(acted), scales_actions)


def _layers(module: Any) -> list[Layer]:
    layers: list[Layer] = []
    for part in _parts(module):
        name = type(part).__name__
        if isinstance(part, torch.nn.Linear) and part.bias is not None:
            weight, bias = (each.numpy(force=True).copy() for each in (part.weight, part.bias))
            layers.append(Layer(weight, bias))
        elif name in ACTIVATIONS and layers:
            layers[-1] = replace(layers[-1], activation=ACTIVATIONS[name])
        else:
            raise InputError(f"it has a {name}, and only dense layers with a bias can be read")
    return layers


def _parts(module: Any) -> Iterator[torch.nn.Module]:
    """The innermost modules on the way from an observation to an action, in order."""
    encoder = _first(module, "pi_encoder", "encoder")
    head = _first(module, "pi", "af")
    if encoder is None or head is None:
        raise InputError(f"{type(module).__name__} is not built as RLlib's default modules are")
    for whole in (_first(encoder, "actor_encoder", "encoder") or encoder, head):
        yield from (each for each in whole.modules() if not list(each.children()))


def _first(owner: Any, *names: str) -> Any:
    return next((getattr(owner, name) for name in names if hasattr(owner, name)), None)


def _check_against(module: Any, observed: spaces.Box, layers: list[Layer]) -> None:
    """A subclass may do anything in its forward pass, so the copy must prove itself."""
    rng = np.random.default_rng(0)
    seen = rng.normal(size=(_TRIALS, *observed.shape)).astype(np.float32)
    ours = through(layers, seen)
    given: Any = torch.from_numpy(seen)
    if isinstance(module.observation_space, spaces.Dict):
        given = {OBSERVATIONS: given, MASK: torch.ones(ours.shape)}
    with torch.no_grad():
        output = module.forward_inference({Columns.OBS: given})
    if Columns.ACTION_DIST_INPUTS in output:
        theirs = output[Columns.ACTION_DIST_INPUTS].numpy(force=True)[:, : ours.shape[1]]
        agrees = theirs.shape == ours.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    else:
        agrees = np.mean(output[Columns.ACTIONS].numpy(force=True) == ours.argmax(axis=1)) > 0.95
    if not agrees:
        raise InputError(f"{type(module).__name__} computes more than its layers in a row do")


def _bounds(space: spaces.Space[Any]) -> tuple[Array, Array] | None:
    return (space.low.ravel(), space.high.ravel()) if isinstance(space, spaces.Box) else None
