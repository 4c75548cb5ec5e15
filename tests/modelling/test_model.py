import pytest

import simhitch
from simhitch import InputError, Real, SimulatorError, control, metric, observed
from simhitch.contract import DECIDING, TERMINATED, TRUNCATED, Frame
from simhitch.stepping.boundary import Wrapper
from tests.driving import reset, step


class Tank(simhitch.Model):
    level = observed(0, 2, unit="m")
    inflow = control(0, 0.5, unit="m3/s")
    pumped = metric()
    horizon = 3
    leak = 0.0

    def start(self, rng):
        self.level = rng.uniform(0.5, 1.5)

    def advance(self, rng):
        self.level += self.inflow - self.leak
        self.pumped += self.inflow

    def reward(self):
        return -abs(self.level - 1)

    def terminated(self):
        return self.level >= 2


def test_declarations_become_the_spec():
    spec = simhitch.make(Tank).spec
    assert spec.roles["agent"].observation == spec.start == {"level": Real(0, 2, unit="m")}
    assert (spec.name, spec.horizon, list(spec.metrics)) == ("Tank", 3, ["pumped"])


def test_options_starts_saturation_metrics_and_both_endings():
    tank = simhitch.make(Tank, leak=0.25)
    reset(tank, level=1)
    steps = [step(tank, inflow=9) for _ in range(3)]
    assert [each.level for each in steps] == [1.25, 1.5, 1.75]
    assert [each.status for each in steps] == [DECIDING, DECIDING, TRUNCATED]
    assert (steps[-1].reward, steps[-1].metrics) == (-0.75, {"pumped": 1.5})
    assert reset(tank, level=1.9).metrics == {"pumped": 0}
    assert step(tank, inflow=0.5).status == TERMINATED


def test_mistakes_are_named():
    class Forgetful(Tank):
        def start(self, rng):
            pass

    with pytest.raises(SimulatorError, match=r"'level' is observed, but start\(\) does not set"):
        reset(simhitch.make(Forgetful))
    with pytest.raises(InputError, match="did you mean 'leak'"):
        simhitch.make(Tank, leek=1)
    with pytest.raises(InputError, match=r"low \(2.0\) must not exceed high"):
        observed(2, 1)


def test_conformance_catches_an_episode_that_depends_on_the_last():
    class Leaky(Tank):
        def start(self, rng):
            self.leak += 0.01
            super().start(rng)

    with pytest.raises(AssertionError, match="depends on its seed and actions alone"):
        simhitch.assert_conforms(Leaky)


def test_conformance_catches_a_world_that_runs_on_without_agents():
    class Endless(Wrapper):
        def __init__(self, worlds):
            super().__init__(simhitch.make(Tank, worlds=worlds))

        def step(self, actions):
            frame = super().step(actions)
            return Frame(frame.rows, frame.worlds, 0 * frame.state, frame.time, frame.metrics)

    with pytest.raises(AssertionError, match="a world runs exactly while"):
        simhitch.assert_conforms(Endless)
