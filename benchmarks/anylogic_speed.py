"""Steps per second of one AnyLogic world, against the official Alpyne client on the same export.

Both launch the real server over the tests' stand-in engine, so this measures the two clients and
not a model. The clock is the wall's, since the official client spends most of its time waiting.
"""

import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
from alpyne.sim import AnyLogicSim

import simhitch
from benchmarks.yardstick import rates, report
from tests.sources.anylogic.double import build_export

EPISODES, STEPS = 20, 50
TASK = f"""
source = "export"
reward = "stock"
options = {{ stop_time = {STEPS} }}
observation = {{ stock = {{}}, weights = {{ shape = [10] }} }}
action = {{ rate = {{ low = 0, high = 10 }}, weights = {{ shape = [10], low = -5, high = 5 }} }}
start = {{ initial = 50 }}
"""


def official(simulation: AnyLogicSim) -> int:
    weights = np.linspace(-1, 1, 10).tolist()
    for _ in range(EPISODES):
        simulation.reset(initial=50.0)
        for _ in range(STEPS):
            # It may answer while the engine is still paused from before, and then be refused.
            with contextlib.suppress(OSError):
                simulation.take_action(rate=5.0, weights=weights, cells=[])
    return EPISODES * STEPS


def ours(env) -> int:
    action = np.array([5.0, *np.linspace(-1, 1, 10)])
    for episode in range(EPISODES):
        env.reset(seed=episode)
        for _ in range(STEPS):
            env.step(action)
    return EPISODES * STEPS


def main() -> None:
    # The official client writes its logs to the working folder.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        export = build_export(Path(folder, "export"))
        Path("task.toml").write_text(TASK, encoding="utf-8")
        simulation = AnyLogicSim(
            str(export / "model.jar"),
            engine_overrides={"stop_time": STEPS},
            max_server_await_time=120,
            py_log_level="ERROR",
        )
        with simhitch.to_gymnasium("task.toml", normalize=False) as env:
            works = {"official": lambda: official(simulation), "simhitch": lambda: ours(env)}
            measured = rates(works, clock=time.perf_counter)
    for name, rate in measured.items():
        report(f"{name}, steps per second", rate)
    report("simhitch / official", measured["simhitch"] / measured["official"], at_least=2)


if __name__ == "__main__":
    main()
