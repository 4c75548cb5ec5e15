"""Johansson's quadruple tank, as the source of an FMU: pythonfmu build -f examples/fmu/tanks.py"""

from math import sqrt

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class Tanks(Fmi2Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        parameters = {"split1": 0.7, "split2": 0.6, "initial1": 12.4, "initial2": 12.7}
        inputs = {"v1": 3.0, "v2": 3.0, "leak": 0.0}
        outputs = {"h1": 0.0, "h2": 0.0, "h3": 1.8, "h4": 1.4}
        fixed = {"causality": Fmi2Causality.parameter, "variability": Fmi2Variability.fixed}
        for values, kind in (
            (parameters, fixed),
            (inputs, {"causality": Fmi2Causality.input}),
            (outputs, {"causality": Fmi2Causality.output}),
        ):
            for name, value in values.items():
                setattr(self, name, value)
                self.register_variable(Real(name, **kind))

    def exit_initialization_mode(self):
        self.h1, self.h2 = self.initial1, self.initial2

    def do_step(self, time, seconds):
        flow1, flow2 = 3.33 * self.v1, 3.35 * self.v2
        for _ in range(10):
            levels = self.h1, self.h2, self.h3, self.h4
            speed1, speed2, speed3, speed4 = (sqrt(2 * 981 * h) for h in levels)
            rates = (
                (0.071 * speed3 - (0.071 + self.leak) * speed1 + self.split1 * flow1) / 28,
                (0.057 * speed4 - 0.057 * speed2 + self.split2 * flow2) / 32,
                ((1 - self.split2) * flow2 - 0.071 * speed3) / 28,
                ((1 - self.split1) * flow1 - 0.057 * speed4) / 32,
            )
            self.h1, self.h2, self.h3, self.h4 = (
                min(max(h + rate * seconds / 10, 0), 20)
                for h, rate in zip(levels, rates, strict=True)
            )
        return True
