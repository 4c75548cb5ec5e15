"""Any source as an RLlib environment, and in the user's own `AlgorithmConfig`."""

import hashlib
import pickle
from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune.registry import register_env

from simhitch.contract import AGENT, InputError, Simulator
from simhitch.execution.resolve import make
from simhitch.processes.children import dumps
from simhitch.targets.rllib.masks import MaskedPpoModule
from simhitch.targets.rllib.multi_agent import MultiAgentFace
from simhitch.targets.rllib.single_agent import BatchFace, SingleAgentFace

Config = TypeVar("Config")
RllibFace = SingleAgentFace | BatchFace | MultiAgentFace


def configure(config: Config, source: Any, *, worlds: int | None = None, **options: Any) -> Config:
    """Fills in an `AlgorithmConfig` with the environment, and a policy for each role.

    `worlds` is the number for each env runner. Other keywords are those of `to_rllib`; they become
    the `env_config`, so Tune and `evaluation_config` can vary them. No Ray is started.
    """
    filled: Any = config
    if not hasattr(config, "environment"):
        raise InputError(f"the config must be an AlgorithmConfig, as from PPOConfig(): {config!r}")
    options, pickled = {**filled.env_config, **options}, dumps(source)
    with closing(open_face(source, 0, **options)) as face:
        roles = face.roles if isinstance(face, MultiAgentFace) else {}
        by_role = _spaces(face)
    masks = any(_has_mask(observed) for observed, _ in by_role.values())
    _refuse_misfit(filled, [acted for _, acted in by_role.values()], masks)

    name = f"simhitch-{hashlib.sha256(pickled).hexdigest()[:12]}"
    register_env(name, partial(_create, pickled))
    # The boundary saturates actions, and has scaled them unless told not to.
    squash = not options.get("normalize", True) and not roles
    filled.environment(name, env_config=options | {"masks": masks}, normalize_actions=squash)
    # RLlib's own check takes a step that ignores the masks.
    filled.environment(
        clip_actions=False, disable_env_checking=masks or filled.disable_env_checking
    )
    if worlds is not None:
        filled.env_runners(num_envs_per_env_runner=worlds)
    if roles:
        filled.multi_agent(policies=set(roles.values()), policy_mapping_fn=partial(_role, roles))
    else:
        filled.env_runners(gym_env_vectorize_mode="vector_entry_point")
    if masks and _has_default_module(filled):
        specs = {
            role: RLModuleSpec(MaskedPpoModule if _has_mask(observed) else None)
            for role, (observed, _) in by_role.items()
        }
        spec = MultiRLModuleSpec(rl_module_specs=specs) if roles else specs[AGENT]
        filled.rl_module(rl_module_spec=spec)
    return config


def open_face(
    source: Any,
    runner: int,
    /,
    *,
    worlds: int | None = None,
    normalize: bool = True,
    masks: bool | None = None,
    **options: Any,
) -> RllibFace:
    with ExitStack() as opened:
        simulator = opened.enter_context(
            make(source, worlds=1 if worlds is None else worlds, **options)
        )
        masks = _begins_with_a_mask(simulator) if masks is None else masks
        face: RllibFace
        if simulator.spec.agent_count == 1:
            single = SingleAgentFace if worlds is None else BatchFace
            face = single(simulator, normalize=normalize, masks=masks)
        elif worlds in (None, 1):
            face = MultiAgentFace(simulator, normalize=normalize, masks=masks, runner=runner)
        else:
            raise InputError(
                f"{simulator.spec.name} has many agents, and RLlib steps such worlds one at a time;"
                " give worlds to simhitch.rllib.configure, or use train --with rllib"
            )
        opened.pop_all()
    return face


def _create(source: bytes, context: Mapping[str, Any]) -> RllibFace:
    """What RLlib calls. Each call unpickles the source, so no two share an instance."""
    options = {"worlds" if name == "num_envs" else name: each for name, each in context.items()}
    return open_face(pickle.loads(source), getattr(context, "worker_index", None) or 0, **options)


def _begins_with_a_mask(simulator: Simulator) -> bool:
    first = np.zeros(1, np.int64)
    return any(rows.allowed for rows in simulator.reset(first, first).rows.values())


def _role(roles: Mapping[str, str], agent: str, *_: Any, **__: Any) -> str:
    """An agent that is not listed, such as `flow_17`, has the role of those that are like it."""
    if agent in roles:
        return roles[agent]
    return roles.get(f"{agent.rpartition('_')[0]}_0") or next(iter(roles.values()))


def _spaces(face: Any) -> dict[str, tuple[spaces.Space[Any], spaces.Space[Any]]]:
    """The observation and action space of each role."""
    if not isinstance(face, MultiAgentFace):
        return {AGENT: (face.observation_space, face.action_space)}
    return {
        role: (face.get_observation_space(agent), face.get_action_space(agent))
        for agent, role in face.roles.items()
    }


def _has_mask(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Dict)


def _has_default_module(config: Any) -> bool:
    return config._rl_module_spec is None  # the public property merges in the default


def _refuse_misfit(config: Any, action_spaces: list[spaces.Space[Any]], masks: bool) -> None:
    algorithm = type(config).__name__.removesuffix("Config")
    if not config.enable_env_runner_and_connector_v2:
        raise InputError("the config is for RLlib's old API stack; remove its api_stack() call")
    if masks and _has_default_module(config) and not isinstance(config, PPOConfig):
        raise InputError(
            f"the source masks its actions, and RLlib's module for {algorithm} ignores masks; use"
            " PPO, set a module of your own first, or pass masks=False if any action may be taken"
        )
    for space in action_spaces:
        if algorithm == "DQN" and not isinstance(space, spaces.Discrete):
            raise InputError(f"DQN needs an action that is one Choice, not {space}; use PPO")
        bounded = isinstance(space, spaces.Box) and space.is_bounded()
        if algorithm == "SAC" and not (bounded or isinstance(space, spaces.Discrete)):
            raise InputError(f"SAC needs one Choice, or bounds on every action, not {space}")
