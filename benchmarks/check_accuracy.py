"""`check` on the labelled faults and on other people's environments, and how long it takes."""

import json
import statistics
import subprocess
import sys
import time

import simhitch
from benchmarks.learning import TESTS
from benchmarks.yardstick import report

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


def labelled() -> None:
    due = named = alarms = 0
    for case in json.loads((FAULTS / "cases.json").read_bytes()):
        files = {case["file"]: {each["kind"] for each in case["faults"]}, case.get("fixed"): set()}
        for file in filter(None, files):
            findings = simhitch.check(f"{FAULTS / file}:make", library=case["target"]).findings
            found = {each.kind for each in findings} - set(case.get("tolerated") or ())
            due, named = due + len(files[file]), named + len(found & files[file])
            alarms += len(found - files[file])
    report(f"labelled kinds of fault named, file by file, of {due}", named, at_least=0.95 * due)
    report("false alarms", alarms, at_most=0)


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
    labelled()
    others()
