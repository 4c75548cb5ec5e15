"""Keeps scenes of one episode, from which a simulator draws its own pictures."""

from collections.abc import Mapping

from simhitch.contract import LOST, RUNNING, Actions, Array, Frame, Simulator, Values
from simhitch.stepping.boundary import Wrapper

_MOST_SCENES = 160


class Filmed(Wrapper):
    """Takes evenly spaced scenes of world 0's first episode, its first and last included."""

    def __init__(self, inner: Simulator, rolling: bool) -> None:
        super().__init__(inner)
        self.scenes: list[Values] = []
        self._rolling = rolling
        self._frames = 0
        self._stride = 1

    def reset(self, worlds: Array, seeds: Array, start: Values | None = None) -> Frame:
        return self._film(self.inner.reset(worlds, seeds, start))

    def step(self, actions: Mapping[str, Actions]) -> Frame:
        return self._film(self.inner.step(actions))

    def _film(self, frame: Frame) -> Frame:
        if not self._rolling or frame.worlds[0] != 0:
            return frame
        self._rolling = frame.state[0] == RUNNING
        if frame.state[0] == LOST:
            self.scenes.clear()
        elif self._frames % self._stride == 0 or not self._rolling:
            if scene := self.inner.scene(0):
                self.scenes.append(scene)
            else:
                self._rolling = False
        self._frames += 1
        if self._rolling and len(self.scenes) > _MOST_SCENES:
            self.scenes, self._stride = self.scenes[::2], self._stride * 2
        return frame
