"""256 reactors over the frames extension, against dm_env_rpc's own client on one.

Both talk to the same `simhitch serve`, in another process. The clock is the wall's.
"""

import subprocess
import sys
import time

import grpc
import numpy as np
from dm_env_rpc.v1 import connection, dm_env_adaptor

import simhitch
from benchmarks.yardstick import rates, report

WORLDS, STEPS = 256, 1000


def own_client(channel):
    env, _ = dm_env_adaptor.create_and_join_world(connection.Connection(channel), {}, {})
    specs, rng = env.action_spec(), np.random.default_rng(0)
    env.reset()

    def work():
        steps = 0
        for _ in range(STEPS):
            action = {name: rng.uniform(each.minimum, each.maximum) for name, each in specs.items()}
            steps += not env.step(action).first()
        return steps

    return work


def extension(envs):
    rng = np.random.default_rng(0)
    envs.reset(seed=0)

    def work():
        resets = 0
        for _ in range(STEPS):
            _, _, terminated, truncated, _ = envs.step(rng.random((WORLDS, 2), np.float32) * 2 - 1)
            resets += np.count_nonzero(terminated | truncated)
        return STEPS * WORLDS - resets

    return work


def main() -> None:
    command = [sys.executable, "-m", "simhitch", "serve", "reactor", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            envs = simhitch.to_vector(address, worlds=WORLDS)
            with grpc.insecure_channel(address.removeprefix("dm_env_rpc://")) as channel:
                works = {"own client": own_client(channel), "extension": extension(envs)}
                measured = rates(works, clock=time.perf_counter)
            envs.close()
        finally:
            server.terminate()
    for name, rate in measured.items():
        report(f"{name}, steps per second", rate)
    report("extension / own client", measured["extension"] / measured["own client"], at_least=100)


if __name__ == "__main__":
    main()
