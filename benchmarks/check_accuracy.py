"""`check` on the labelled faults and on other people's environments, and how long it takes."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import simhitch
from benchmarks.learning import TESTS
from benchmarks.yardstick import report
from simhitch.checking import Report
from tests.checking import variations

FAULTS = TESTS / "checking" / "faults"
RLLIB = "ray.rllib.examples.envs.classes"
OTHERS = [
    *("Acrobot-v1", "CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1"),
    *("Blackjack-v1", "CliffWalking-v1", "FrozenLake-v1", "FrozenLake8x8-v1", "Taxi-v3"),
    *(
        f"pettingzoo.classic.{name}:env"
        for name in (
            *("chess_v6", "connect_four_v3", "go_v6", "leduc_holdem_v4", "rps_v2"),
            *("texas_holdem_v4", "tictactoe_v3"),
        )
    ),
    *(
        f"mpe2.simple_{name}:parallel_env"
        for name in ("adversary_v3", "crypto_v3", "speaker_listener_v4", "spread_v4", "tag_v4")
    ),
    *(f"minigrid:MiniGrid-{name}-5x5-v0" for name in ("DoorKey", "Dynamic-Obstacles", "Empty")),
    *(f"highway_env:{name}-v0" for name in ("highway-fast", "parking")),
    f"{RLLIB}.simple_corridor:SimpleCorridor",
    f"{RLLIB}.stateless_cartpole:StatelessCartPole",
    f"{RLLIB}.windy_maze_env:WindyMazeEnv",
    f"{RLLIB}.multi_agent.guess_the_number_game:GuessTheNumberGame",
    f"{RLLIB}.multi_agent.rock_paper_scissors:RockPaperScissors",
    f"{RLLIB}.multi_agent.tic_tac_toe:TicTacToe",
    f"{RLLIB}.multi_agent.two_step_game:TwoStepGame",
]


def corpus(folder: Path) -> Iterator[tuple[Report, set[str]]]:
    for case in json.loads((folder / "cases.json").read_bytes()):
        files = {case["file"]: {each["kind"] for each in case["faults"]}, case.get("fixed"): set()}
        for file in filter(None, files):
            yield simhitch.check(f"{folder / file}:make", library=case["target"]), files[file]


def other_guises() -> Iterator[tuple[Report, set[str]]]:
    for source in variations.ALL:
        yield simhitch.check(source, faulty=False), set()
        if source.kind:
            yield simhitch.check(source), {source.kind}


def labelled(title: str, cases: Iterator[tuple[Report, set[str]]]) -> None:
    due = named = alarms = 0
    for checked, kinds in cases:
        due += len(kinds)
        named += len({each.kind for each in checked.findings} & kinds)
        alarms += len({each.kind for each in checked.errors + checked.warnings} - kinds)
    report(f"{title}: kinds of fault named, file by file, of {due}", named, at_least=0.95 * due)
    report(f"{title}: false errors and warnings", alarms, at_most=0)


def others() -> None:
    """Prints every finding, for a reader to judge."""
    for source in OTHERS:
        findings = simhitch.check(source).findings
        print(source, *(f"\n    {each.kind}: {each.message}" for each in findings), flush=True)
    report("other people's environments", len(OTHERS), at_least=25)


def seconds() -> float:
    began = time.perf_counter()
    command = [sys.executable, "-m", "simhitch", "check", "CartPole-v1"]
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    report("seconds for CartPole", statistics.median(seconds() for _ in range(5)), at_most=3)
    labelled("interfaces", corpus(FAULTS))
    labelled("learning", corpus(FAULTS / "learning"))
    labelled("learning, in other guises", other_guises())
    others()
