"""A simulator as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from simhitch.contract import RUNNING, TERMINATED, Array, InputError, Simulator
from simhitch.targets.lanes import Lanes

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
        self._lanes = Lanes(simulator, normalize)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 20}
        self.render_mode = render_mode
        self.observation_space = _joint(self._lanes.view.observation_space, self._lanes.agents)
        self.action_space = _joint(self._lanes.view.action_space, self._lanes.agents)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        self._lanes.seed(_WORLD, seed)
        super().reset(seed=None if seed is None else int(seed))
        self._lanes.reset(_WORLD, options)
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        lanes = self._lanes
        lanes.step(self._by_lane(action))
        terminated = bool((lanes.status == TERMINATED).all())
        truncated = bool(lanes.state[0] != RUNNING) and not terminated
        return self._observation(), float(lanes.reward.sum()), terminated, truncated, self._info()

    def action_masks(self) -> Array:
        """As sb3-contrib's MaskablePPO asks for them."""
        return self._lanes.masks().ravel()

    def render(self) -> Any:
        return self._lanes.render(0) if self.render_mode else None

    def close(self) -> None:
        self._lanes.simulator.close()

    def _by_lane(self, action: Any) -> Any:
        if self._lanes.agents == 1:
            return [action]
        given, due = np.shape(action), self.action_space.shape
        if given != due:
            raise InputError(f"the action has shape {given}, but must have shape {due}")
        each = self._lanes.view.action_space.shape or ()
        return np.reshape(action, (self._lanes.agents, *each))

    def _observation(self) -> Array:
        return self._lanes.observation.reshape(self.observation_space.shape or ()).copy()

    def _info(self) -> dict[str, Any]:
        return {
            name: each.ravel() if name == "action_mask" else each[0].item()
            for name, each in self._lanes.details().items()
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
