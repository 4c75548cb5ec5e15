"""A servo's policy as C: its return in closed loop, its time for a step, and its sizes."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import simhitch
from benchmarks.learning import trained
from benchmarks.plants import servo
from benchmarks.yardstick import report

EPISODES = 20
TIMER = """
#include <stdio.h>
#include <time.h>
#include "policy.h"

int main(void) {
    enum { STEPS = 200000 };
    policy_state state;
    float action[1] = {0};
    policy_reset(&state);
    clock_t began = clock();
    for (int step = 0; step < STEPS; step++) {
        float observation[2] = {(float)(step % 200) + action[0], 100};
        policy_step(&state, observation, action);
    }
    printf("%g %zu", 1e6 * (clock() - began) / CLOCKS_PER_SEC / STEPS, sizeof state);
}
"""


def mean_return(act, reset):
    env, total = servo.Env(), 0.0
    for seed in range(EPISODES):
        observation, done = env.reset(seed=seed)[0], False
        reset()
        while not done:
            observation, reward, _, done, _ = env.step(act(observation))
            total += reward
    return total / EPISODES


def measure(folder, what, flags, due):
    def gcc(*arguments):
        command = ["gcc", "-std=c99", "-O2", *flags, *arguments, "-lm"]
        subprocess.run(command, cwd=folder, check=True)

    gcc("-shared", "-fPIC", "policy.c", "-o", f"{what}.so")
    library = ctypes.CDLL(folder / f"{what}.so")
    state, action = (ctypes.c_double * 10_000)(), (ctypes.c_float * 1)()

    def act(observation):
        library.policy_step(state, np.ctypeslib.as_ctypes(observation), action)
        return action

    got = mean_return(act, lambda: library.policy_reset(state))
    report(f"{what}: relative difference in return ({got:.6g})", abs(got / due - 1), at_most=1e-4)
    largest = ctypes.c_double()
    library.policy_self_test(ctypes.byref(largest))
    report(f"{what}: the self-test's largest difference", largest.value, at_most=1e-4)

    gcc("policy.c", "timer.c", "-o", "timer")
    runs = [subprocess.check_output(folder / "timer").split() for _ in range(3)]
    microseconds, state_bytes = np.median(np.array(runs, float), axis=0)
    report(f"{what}: CPU microseconds for a step", microseconds)
    report(f"{what}: bytes of state", state_bytes)
    for part, more in (("with", []), ("without", ["-DPOLICY_NO_SELF_TEST"])):
        gcc("-c", "policy.c", *more)
        size = subprocess.check_output(["size", folder / "policy.o"]).splitlines()[1].split()[3]
        report(f"{what}: kB of code and tables, {part} the self-test", int(size) / 1000)


def main(policy):
    weights = sum(each.weight.size + each.bias.size for each in policy.of(None).network.layers)
    due = mean_return(policy, policy.reset)
    print(f"{weights:,} weights; the return in Python is {due:.6g}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simhitch.export(policy, folder / "policy.c")
        (folder / "timer.c").write_text(TIMER)
        measure(folder, "double", [], due)
        measure(folder, "single", ["-DPOLICY_SINGLE_PRECISION"], due)


if __name__ == "__main__":
    main(trained(servo.Env, seed=0).policy)
