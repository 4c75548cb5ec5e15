"""PID loops as an ONNX graph. It mirrors `Pid.step`."""

import numpy as np

from simhitch.contract import Choice, Real
from simhitch.exporting.onnx_graph import Graph, alternatives_of
from simhitch.policy import Pid, PidLoop
from simhitch.policy.pid import Entry, Wiring


def add_pid(graph: Graph, pid: Pid) -> None:
    graph.observe()
    op, outputs = graph.op, {}
    if pid.loops:
        memory = graph.memory(pid.state_size)
        begun, *own = (graph.part(memory, slice(at, at + 1)) for at in range(pid.state_size))
        state = [op("Max", begun, 1.0)]
        for number, (loop, wiring) in enumerate(zip(pid.loops, pid.wiring, strict=True)):
            before = own[3 * number : 3 * number + 3]
            state += _advance(graph, loop, wiring, pid.dt, op("Less", begun, 0.5), before)
            outputs[wiring.manipulated] = state[-1]
    rows = op("Shape", next(iter(pid.role.columns)), end=1)
    for name, field in pid.role.action.items():
        fixed = pid.fixed[name].reshape(1, -1)
        x = op("Expand", fixed, graph.join([rows, [fixed.size]], 0))  # type: ignore[list-item]
        for entry in (each for each in outputs if each.field == name):
            x = op("Where", op("Equal", np.arange(fixed.size), entry.place), outputs[entry], x)
        if isinstance(field, Choice):
            element, value = alternatives_of(field)
            gaps = op("Sub", op("Gather", x, element, axis=1), value.astype(float))
            x = graph.best(name, op("Neg", op("Abs", gaps)))
        graph.act(name, x if isinstance(field, Real | Choice) else op("Round", x))
    if pid.loops:
        graph.remember(graph.join(state), pid.state_size)


def _advance(
    graph: Graph, loop: PidLoop, wiring: Wiring, dt: float, is_new: str, state: list[str]
) -> list[str]:
    def read(entry: Entry) -> str:
        flat = graph.flat(entry.field, graph.role.columns[entry.field].shape)
        return graph.real(graph.part(flat, slice(entry.place, entry.place + 1)))

    op, (integral, filtered, last) = graph.op, state
    measured, setpoint = read(wiring.measured), wiring.setpoint
    filtered = op("Where", is_new, measured, filtered)
    last = op("Where", is_new, float(loop.initial_output), last)
    error = op("Sub", read(setpoint) if isinstance(setpoint, Entry) else setpoint, measured)
    slope = op("Div", op("Sub", measured, filtered), loop.filter_time + dt)
    braked = op("Sub", error, op("Mul", slope, float(loop.derivative_time)))
    wanted = op("Add", op("Add", integral, float(loop.bias)), op("Mul", braked, float(loop.gain)))
    for entry, gain, nominal in wiring.feedforward:
        wanted = op("Add", wanted, op("Mul", op("Sub", read(entry), float(nominal)), float(gain)))
    low = op("Max", op("Sub", last, wiring.most_move), wiring.low)
    high = op("Min", op("Add", last, wiring.most_move), wiring.high)
    room = op("Min", op("Sub", low, wanted), 0.0), op("Max", op("Sub", high, wanted), 0.0)
    increment = graph.clip(op("Mul", error, loop.gain * dt / loop.integral_time), *room)
    output = graph.clip(op("Add", wanted, increment), low, high)
    return [op("Add", integral, increment), op("Add", filtered, op("Mul", slope, dt)), output]
