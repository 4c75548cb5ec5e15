"""The contract's rules as a test that any source can be put through."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from simhitch.contract import (
    DECIDING,
    ENDED,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    Actions,
    Array,
    Frame,
    Simulator,
    Spec,
    join,
)
from simhitch.controllers.basic import RandomController
from simhitch.execution.resolve import make
from simhitch.stepping.boundary import Copying, Wrapper

_SEEDS = (11, 12, 13)


def assert_conforms(
    source: Any,
    *,
    steps: int = 300,
    worlds: int = 3,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> None:
    """Raises AssertionError, naming the rule, unless a source keeps the contract.

    Episodes run under random actions for at most `steps` steps. Each is then run again, alone and
    in a world that has been used, and must come out the same.
    """
    with make(source, worlds=worlds, options=options, **keywords) as simulator:
        if isinstance(simulator, Wrapper) and isinstance(simulator.inner, Copying):
            simulator.inner = simulator.inner.inner  # or it would hide a breach
        spec = simulator.spec
        _require(Spec.from_json(spec.to_json()).roles == spec.roles, "a spec survives JSON")
        together = _histories(simulator, dict(zip(range(worlds), _SEEDS, strict=False)), steps)
        for seed, history in together.items():
            again = _histories(simulator, {worlds - 1: seed}, steps)[seed]
            _require(
                history.keys() == again.keys()
                and all(np.array_equal(history[name], again[name]) for name in history),
                f"an episode depends on its seed and actions alone (seed {seed})",
            )


def _histories(
    simulator: Simulator, seeds: dict[int, int], steps: int
) -> dict[int, dict[str, Array]]:
    """Everything that each seed's episode reported, by role and column."""
    worlds, numbers = np.array(list(seeds)), np.array(list(seeds.values()))
    controller = RandomController(simulator)
    frames = [simulator.reset(worlds, numbers)]
    controller.begin(worlds, numbers)
    audit = _Audit(simulator.spec)
    audit.frame(frames[0], worlds)
    kept = [_flat(frames[0], copy=True)]
    while (deciding := frames[-1].deciding()) and len(frames) <= steps:
        actions = {
            role: Actions(rows.world, rows.agent, controller.act(role, rows))
            for role, rows in deciding.items()
        }
        frames.append(simulator.step(actions))
        audit.frame(frames[-1], np.unique(np.concatenate([a.world for a in actions.values()])))
        kept.append(_flat(frames[-1], copy=True))
    for frame, copied in zip(frames, kept, strict=True):
        for role, table in _flat(frame, copy=False).items():
            unchanged = all(np.array_equal(table[name], copied[role][name]) for name in table)
            _require(unchanged, "a frame owns its arrays: later calls do not change them")

    tables = {
        role: join(parts)
        for role in simulator.spec.roles
        if (parts := [each[role] for each in kept if role in each])
    }
    return {
        seed: {
            f"{role} {name}": column[table["world"] == world]
            for role, table in tables.items()
            for name, column in table.items()
            if name != "world" and world in table["world"]
        }
        for world, seed in seeds.items()
    }


def _flat(frame: Frame, copy: bool) -> dict[str, dict[str, Array]]:
    return {
        role: {
            name: column.copy() if copy else column
            for name, column in (
                *((f.name, getattr(rows, f.name)) for f in dataclasses.fields(rows)[:4]),
                *((f"observation {name}", each) for name, each in rows.observation.items()),
            )
        }
        for role, rows in frame.rows.items()
    }


class _Audit:
    """Follows each agent's life through the frames of one batch of episodes."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._present: set[tuple[int, str, int]] = set()
        self._gone: set[tuple[int, str, int]] = set()
        self._times: dict[int, float] = {}

    def frame(self, frame: Frame, addressed: Array) -> None:
        _require(np.array_equal(frame.worlds, addressed), "a frame speaks of the addressed worlds")
        deciding = set()
        for role, rows in frame.rows.items():
            _require((np.diff(rows.key) > 0).all(), "rows are sorted by (world, agent), each once")
            _require(np.isin(rows.world, addressed).all(), "rows come from the addressed worlds")
            _require(
                np.isin(rows.status, (DECIDING, TERMINATED, TRUNCATED)).all(), "statuses exist"
            )
            most = len(self._spec.agents[role]) if self._spec.agents else 2**32
            _require(((rows.agent >= 0) & (rows.agent < most)).all(), "agents are declared")
            agents = zip(rows.world.tolist(), [role] * len(rows), rows.agent.tolist(), strict=True)
            for agent, status in zip(agents, rows.status, strict=True):
                _require(agent not in self._gone, "an ending is reported once, and last")
                if status == DECIDING:
                    self._present.add(agent)
                    deciding.add(agent)
                else:
                    self._present.discard(agent)
                    self._gone.add(agent)
        for world, state, time in zip(frame.worlds.tolist(), frame.state, frame.time, strict=True):
            present = {agent for agent in self._present if agent[0] == world}
            expected = RUNNING if present & deciding else ENDED
            _require(state == expected, "a world runs exactly while one of its agents must decide")
            _require(state == RUNNING or not present, "when a world ends, so do all of its agents")
            _require(present <= deciding or not self._spec.simultaneous, "agents decide at once")
            _require(time >= self._times.get(world, -np.inf), "time does not run backwards")
            self._times[world] = time


def _require(holds: Any, rule: str) -> None:
    if not holds:
        raise AssertionError(f"the contract is broken: {rule}")
