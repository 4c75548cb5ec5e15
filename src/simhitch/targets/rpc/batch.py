"""A connection's simulator, driven through the frames extension."""

from simhitch.contract import Simulator
from simhitch.loading.user_code import check_count
from simhitch.protocols.rpc import frames


class Batch:
    """The simulator must be a checked one, since a client may send anything."""

    def __init__(self, simulator: Simulator) -> None:
        self.worlds = simulator.worlds
        self.close = simulator.close
        self._simulator = simulator

    @staticmethod
    def size(message: bytes) -> int:
        """How many worlds an Open message asks for."""
        return check_count("worlds", frames.read_json(message).get("worlds"))

    def reset(self, message: bytes) -> bytes:
        return frames.write_frame(self._simulator.reset(*frames.read_reset(message)))

    def step(self, message: bytes) -> bytes:
        actions = frames.read_step(message, self._simulator.spec)
        return frames.write_frame(self._simulator.step(actions))
