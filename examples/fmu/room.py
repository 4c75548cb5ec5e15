"""A heated room, as the source of an FMU: pythonfmu build -f examples/fmu/room.py"""

from pythonfmu import DefaultExperiment, Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class Room(Fmi2Slave):
    default_experiment = DefaultExperiment(start_time=0, stop_time=7200, step_size=120)

    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.outside = 5.0
        self.initial = 15.0
        self.power = 0.0
        self.temperature = self.initial
        self.energy = 0.0
        fixed = Fmi2Variability.fixed
        for name in ("outside", "initial"):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=fixed))
        self.register_variable(Real("power", causality=Fmi2Causality.input))
        self.register_variable(Real("temperature", causality=Fmi2Causality.output))
        self.register_variable(Real("energy", causality=Fmi2Causality.local))

    def exit_initialization_mode(self):
        self.temperature = self.initial

    def do_step(self, time, seconds):
        loss = 100 * (self.temperature - self.outside)
        self.temperature += seconds * (self.power - loss) / 300_000
        self.energy += seconds * self.power / 3.6e6
        return True
