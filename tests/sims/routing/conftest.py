from pathlib import Path

import numpy as np
import pytest
import yaml

import simhitch
from simhitch.contract import Actions
from simhitch.controllers.resolve import make_controller
from simhitch.stepping.rollout import Plan, play

DATA = Path(__file__).with_name("data")


@pytest.fixture
def data():
    return DATA


@pytest.fixture
def files(request):
    """Options for one of the original's scenarios, from the paths that its traces give."""

    def options(network, simulator, service="inputs/services/abc-start_delay0.yaml"):
        theirs = "abilene-in" not in network and "realvnf" in network
        folder = DATA
        if theirs or "real-world" in simulator:
            folder = request.getfixturevalue("reference") / "routing"
        found = {"traffic": folder / simulator, "service": DATA / service}
        if "abilene-in" in network:  # the built-in network, so that this needs no other file
            return found | {"ingress": range(int(network.partition("abilene-in")[2][0]))}
        return found | {"network": folder / network}

    return options


@pytest.fixture
def traffic():
    """One flow of rate 1 every 40 ms, with changes. None takes a key out."""
    plain = yaml.safe_load((DATA / "inputs/simulator/fixed-40.yaml").read_bytes())
    return lambda **changes: plain | changes


@pytest.fixture
def results():
    """The return and final metrics of each of a controller's episodes."""

    def run(controller, episodes=10, **options):
        with simhitch.make("routing", worlds=episodes, **options) as simulator:
            steps = play(
                simulator, make_controller(controller, simulator), Plan(1, range(episodes))
            )
            ended = [each for progress in steps for each in progress.ended]
        order = np.argsort(np.concatenate([each.episode for each in ended]))
        columns = [
            {"return": each.returns, "decisions": each.decisions, **each.metrics} for each in ended
        ]
        return {name: np.concatenate([c[name] for c in columns])[order] for name in columns[0]}

    return run


@pytest.fixture
def script():
    """The frames of one episode, under a list of actions or a function of the deciding row."""

    def run(actions, seed=0, **options):
        simulator = simhitch.make("routing", **options)
        frames = [simulator.reset([0], [seed])]
        while frames[-1].deciding() and (callable(actions) or len(frames) <= len(actions)):
            ((role, row),) = frames[-1].deciding().items()
            action = actions(row) if callable(actions) else actions[len(frames) - 1]
            answer = Actions(row.world, row.agent, {"target": np.array([action])})
            frames.append(simulator.step({role: answer}))
        return frames

    return run
