"""Exported C, compiled strictly and called from Python."""

import ctypes
import subprocess

import numpy as np

STRICT = "gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"


class Compiled:
    def __init__(self, source, action_size, *flags):
        library = source.with_name(f"{source.stem}{len(flags)}.so")
        subprocess.run(
            [*STRICT, *flags, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True
        )
        self._library, self._prefix = ctypes.CDLL(library), source.stem
        self._state = np.full(10_000, np.nan)  # rubbish, until it is reset
        self._action = np.empty(action_size, np.float32)
        self.reset()

    def call(self, function, *arguments):
        given = [np.ctypeslib.as_ctypes(e) if isinstance(e, np.ndarray) else e for e in arguments]
        return getattr(self._library, f"{self._prefix}_{function}")(*given)

    def reset(self):
        self.call("reset", self._state)

    def __call__(self, observation):
        self.status = self.call("step", self._state, np.float32(observation), self._action)
        return self._action.copy()

    def follow(self, steps):
        statuses, actions = [], []
        for call, given, readings, allowed in steps:
            if call:
                self.call(
                    call, self._state, *{"applied": [given], "take_over": [given, 10]}.get(call, [])
                )
            mask = allowed.astype(np.uint8)
            statuses.append(self.call("step_masked", self._state, readings, mask, self._action))
            actions.append(self._action.copy())
        return statuses, np.array(actions)
