"""Hitch any simulator to any reinforcement-learning library."""

import importlib
import importlib.util
from typing import TYPE_CHECKING, Any

from simhitch.contract import (
    Choice,
    InputError,
    Integer,
    MendWarning,
    Real,
    Set,
    SimhitchError,
    SimulatorError,
)
from simhitch.modelling.declarations import (
    control,
    limit,
    metric,
    observed,
    sample_time,
    state,
    uncertain,
)
from simhitch.modelling.model import Model
from simhitch.modelling.signals import steps, table
from simhitch.moved import keep_old_names as _keep_old_names
from simhitch.sims import BUILT_INS as _BUILT_INS
from simhitch.version import __version__ as __version__

if TYPE_CHECKING:
    from simhitch.checking import check
    from simhitch.checking.conformance import assert_conforms
    from simhitch.comparison import compare
    from simhitch.datasets import load_dataset, record
    from simhitch.execution.resolve import make
    from simhitch.execution.workers import replay
    from simhitch.exporting import export
    from simhitch.faces.functions import (
        to_aec,
        to_gymnasium,
        to_pettingzoo,
        to_rllib,
        to_sb3,
        to_vector,
    )
    from simhitch.fitting import fit
    from simhitch.modelling.events import EventModel
    from simhitch.policy import load_policy
    from simhitch.training import train
    from simhitch.tuning import tune

__all__ = [
    "Choice",
    "EventModel",
    "InputError",
    "Integer",
    "MendWarning",
    "Model",
    "Real",
    "Set",
    "SimhitchError",
    "SimulatorError",
    "assert_conforms",
    "check",
    "compare",
    "control",
    "export",
    "fit",
    "limit",
    "load_dataset",
    "load_policy",
    "make",
    "metric",
    "observed",
    "record",
    "replay",
    "sample_time",
    "state",
    "steps",
    "table",
    "to_aec",
    "to_gymnasium",
    "to_pettingzoo",
    "to_rllib",
    "to_sb3",
    "to_vector",
    "train",
    "tune",
    "uncertain",
]

# Imported on first use, so that each job pays only for its own dependencies.
_HOMES = {
    "EventModel": "modelling.events",
    "assert_conforms": "checking.conformance",
    "check": "checking",
    "compare": "comparison",
    "export": "exporting",
    "fit": "fitting",
    "load_dataset": "datasets",
    "load_policy": "policy",
    "make": "execution.resolve",
    "record": "datasets",
    "replay": "execution.workers",
    "to_aec": "faces.functions",
    "to_gymnasium": "faces.functions",
    "to_pettingzoo": "faces.functions",
    "to_rllib": "faces.functions",
    "to_sb3": "faces.functions",
    "to_vector": "faces.functions",
    "train": "training",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simhitch' has no attribute {name!r}")
    return getattr(importlib.import_module(f"simhitch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def _register_built_ins() -> None:
    import gymnasium

    for source, title in _BUILT_INS.items():
        gymnasium.register(
            f"simhitch/{title}-v0",
            entry_point="simhitch.faces.functions:to_gymnasium",
            vector_entry_point="simhitch.faces.functions:registered_vector",
            kwargs={"source": source} | ({"agents": "team"} if source == "routing" else {}),
        )


_keep_old_names()

# A machine that only runs a policy needs no Gymnasium.
if importlib.util.find_spec("gymnasium"):
    _register_built_ins()
