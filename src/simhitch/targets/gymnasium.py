"""A simulator as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from simhitch.contract import RUNNING, TERMINATED, Array, InputError, Simulator
from simhitch.targets.spaces import render_metadata
from simhitch.targets.sub_envs import SubEnvs

_WORLD = np.zeros(1, np.int64)


class GymnasiumFace(gymnasium.Env[Array, Any]):
    """One world. Agents that cooperate are driven as one: their observations and actions lie end
    to end, and their rewards are summed. `info` holds the metrics, and any "action_mask".
    """

    def __init__(self, simulator: Simulator, *, normalize: bool, render_mode: str | None) -> None:
        spec = simulator.spec
        if spec.agent_count != 1 and not (spec.cooperative and spec.simultaneous):
            raise InputError(
                f"{spec.name} has many agents, and a Gymnasium environment has one; use"
                " to_pettingzoo, to_aec, to_vector or to_rllib, or agents='team' if it has that"
                " option"
            )
        self._envs = SubEnvs(simulator, normalize)
        self.metadata = render_metadata()
        self.render_mode = render_mode
        self.observation_space = _joint(self._envs.view.observation_space, self._envs.agents)
        self.action_space = _joint(self._envs.view.action_space, self._envs.agents)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._envs.seed(_WORLD, seed)
        super().reset(seed=None if seed is None else int(seed))
        self._envs.reset(_WORLD, options)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        envs = self._envs
        envs.step(self._by_env(action))
        terminated = bool((envs.status == TERMINATED).all())
        truncated = bool(envs.state[0] != RUNNING) and not terminated
        return self._observation(), float(envs.reward.sum()), terminated, truncated, self._info()

    def action_masks(self) -> Array:
        """As sb3-contrib's MaskablePPO asks for them."""
        return self._envs.masks().ravel()

    def render(self) -> Any:
        return self._envs.render(0) if self.render_mode else None

    def close(self) -> None:
        self._envs.simulator.close()

    def _by_env(self, action: Any) -> Any:
        if self._envs.agents == 1:
            return [action]
        given, due = np.shape(action), self.action_space.shape
        if given != due:
            raise InputError(f"the action has shape {given}, but must have shape {due}")
        each = self._envs.view.action_space.shape or ()
        return np.reshape(action, (self._envs.agents, *each))

    def _observation(self) -> Array:
        return self._envs.observation.reshape(self.observation_space.shape or ()).copy()

    def _info(self) -> dict[str, Any]:
        return {
            name: each.ravel() if name == "action_mask" else each[0].item()
            for name, each in self._envs.details().items()
        }


def _joint(space: spaces.Space[Any], agents: int) -> spaces.Space[Any]:
    if agents == 1:
        return space
    if isinstance(space, spaces.Box):
        low, high = (np.tile(end.ravel(), agents) for end in (space.low, space.high))
        return spaces.Box(low, high, dtype=low.dtype.type)
    assert isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete(np.tile(counts, agents))
