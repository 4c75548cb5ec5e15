"""Reads the actors of an RLlib algorithm, env runner or module that the user has loaded."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.env.env_runner import EnvRunner

from simhitch.contract import InputError
from simhitch.exporting.fitting import ACTIVATIONS, Actor
from simhitch.policy.network import Layer, through
from simhitch.targets.rllib.masks import MASK, OBSERVATIONS
from simhitch.targets.spaces import normalize_of

_TRIALS = 64
_FILTERED = (
    "the algorithm has a MeanStdFilter, whose statistics are not in its module. Save them with"
    " numpy.savez('statistics.npz', mean=..., var=...) and pass statistics='statistics.npz'"
)
_READABLE_CONNECTORS = {
    *("AddObservationsFromEpisodesToBatch", "AddStatesFromEpisodesToBatch", "AgentToModuleMapping"),
    *("AddTimeDimToBatchAndZeroPad", "BatchIndividualItems", "NumpyToTensor", "TensorToNumpy"),
    *("GetActions", "ListifyDataForVectorEnv", "ModuleToAgentUnmapping", "NormalizeAndClipActions"),
    *("RemoveSingleTsTimeRankFromBatch", "UnBatchToIndividualItems", "FlattenObservations"),
    *("MeanStdFilter", "EncodeObservations", "DecodeActions"),
}


def read_modules(loaded: Any, has_statistics: bool) -> dict[str, Actor]:
    """By module id, from an algorithm, an env runner or a module."""
    if isinstance(loaded, Algorithm):
        if loaded.env_runner is None:
            raise InputError("the algorithm has no local env runner; give its module")
        loaded = loaded.env_runner
    if not isinstance(loaded, EnvRunner):
        return _read_alone(loaded)
    pieces = {
        type(each).__name__: each
        for pipeline in (loaded._env_to_module, loaded._module_to_env)
        for each in pipeline.connectors
    }
    if others := pieces.keys() - _READABLE_CONNECTORS:
        raise InputError(f"it has the connector {min(others)}, whose work is not in its module")
    config = loaded.config
    actors = {
        name: _actor(module, config.normalize_actions, config.clip_actions)
        for name, module in _by_id(loaded.module).items()
    }
    if "MeanStdFilter" in pieces:
        if not has_statistics:
            raise InputError(_FILTERED)
        # The module's own space is the filter's output.
        if isinstance(unfiltered := pieces["MeanStdFilter"].input_observation_space, spaces.Box):
            return {name: replace(a, observation_space=unfiltered) for name, a in actors.items()}
    return actors


def _read_alone(loaded: Any) -> dict[str, Actor]:
    """A module is taken to have had RLlib's default, `normalize_actions`."""
    actors = {name: _actor(module, True, False) for name, module in _by_id(loaded).items()}
    for actor in actors.values():
        normalize, box = normalize_of(actor.observation_space), actor.action_space
        # `configure` turns it off for a face that scales, and for many agents.
        in_doubt = normalize or (normalize is False and len(actors) > 1)
        stretched = isinstance(box, spaces.Box) and np.any((box.low != -1) | (box.high != 1))
        if in_doubt and actor.unsquashes and stretched:
            raise InputError(
                f"how a module acts in {box} depends on its config's normalize_actions; give the"
                " algorithm or its env runner"
            )
    return actors


def _by_id(module: Any) -> dict[str, Any]:
    # Not as_multi_rl_module(), which makes a lone module anew, with fresh weights.
    return dict(module.items()) if isinstance(module, MultiRLModule) else {"": module}


def _actor(module: Any, normalize_actions: bool, clip_actions: bool) -> Actor:
    observed, acted = module.observation_space, module.action_space
    if isinstance(observed, spaces.Dict) and observed.keys() == {OBSERVATIONS, MASK}:
        observed = observed[OBSERVATIONS]
    if not isinstance(observed, spaces.Box) or len(observed.shape) != 1 or module.is_stateful():
        raise InputError("only a module that observes a flat Box, and has no memory, can be read")
    if isinstance(acted, spaces.Dict) and list(acted) != sorted(acted):
        raise InputError("RLlib sorts the keys of its action space, and the source does not")
    *hidden, last = _layers(module)
    if isinstance(acted, spaces.Box):  # the means come first, and then the deviations
        means = slice(acted.low.size)
        last = Layer(last.weight[means], last.bias[means])
    _check_against(module, observed, [*hidden, last])
    # RLlib's `unsquash_action` leaves a whole Box alone if any one bound is missing.
    unsquashes = (
        normalize_actions
        and isinstance(acted, spaces.Box)
        and acted.is_bounded()
        and acted.dtype in (np.float32, np.float64)
    )
    with np.errstate(over="ignore"):
        if unsquashes and np.isinf(acted.high - acted.low).any():
            raise InputError(
                f"RLlib's normalize_actions overflows on the range of {acted}, so it only ever took"
                " its ends; give the action true bounds or none, and train again"
            )
    clips = unsquashes if normalize_actions else clip_actions
    return Actor([*hidden, last], observed, acted, unsquashes, clips)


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
        theirs = output[Columns.ACTION_DIST_INPUTS]
        if isinstance(module.action_space, spaces.Box):
            distribution = module.get_inference_action_dist_cls().from_logits(theirs)
            theirs = distribution.to_deterministic().sample()
        theirs = theirs.numpy(force=True)
        agrees = theirs.shape == ours.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    else:
        agrees = np.mean(output[Columns.ACTIONS].numpy(force=True) == ours.argmax(axis=1)) > 0.95
    if not agrees:
        raise InputError(f"{type(module).__name__} computes more than its layers in a row do")
