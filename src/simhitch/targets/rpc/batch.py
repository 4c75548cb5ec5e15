"""A connection's simulator, driven through the frames extension."""

from collections.abc import Mapping

import numpy as np

from simhitch.contract import DECIDING, Actions, Array, Frame, InputError, Simulator
from simhitch.core.loading import check_count
from simhitch.core.rpc import frames


class Batch:
    """Knows exactly who must decide: a compiled simulator trusts the indices that it is given."""

    def __init__(self, simulator: Simulator) -> None:
        self.worlds = simulator.worlds
        self.close = simulator.close
        self._simulator = simulator
        # By role: the world and the agent of each open decision, in order.
        self._due = dict.fromkeys(simulator.spec.roles, np.empty((2, 0), np.int64))

    @staticmethod
    def size(message: bytes) -> int:
        """How many worlds an Open message asks for."""
        return check_count("worlds", frames.read_json(message).get("worlds"))

    def reset(self, message: bytes) -> bytes:
        return self._reply(self._simulator.reset(*frames.read_reset(message)))

    def step(self, message: bytes) -> bytes:
        actions = frames.read_step(message, self._simulator.spec)
        self._check_due(actions)
        return self._reply(self._simulator.step(actions))

    def _check_due(self, actions: Mapping[str, Actions]) -> None:
        for role, each in actions.items():
            given, due = np.array([each.world, each.agent]), self._due[role]
            if given.shape != due.shape:
                due = due[:, np.isin(due[0], each.world)]
            if not np.array_equal(given, due):
                raise InputError(
                    f"{role}/world and {role}/agent must list, in order, the agents that are"
                    " deciding in those worlds; a world that has ended needs a reset"
                )

    def _reply(self, frame: Frame) -> bytes:
        for role, due in self._due.items():
            parts: list[Array] = []
            if len(frame.worlds) < self.worlds:
                parts.append(due[:, ~np.isin(due[0], frame.worlds)])
            if rows := frame.rows.get(role):
                parts.append(np.array([rows.world, rows.agent])[:, rows.status == DECIDING])
            due = np.concatenate([due[:, :0], *parts], axis=1)
            self._due[role] = due[:, due[0].argsort(kind="stable")] if len(parts) > 1 else due
        return frames.write_frame(frame)
