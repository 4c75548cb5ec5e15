"""Reads an FMU's model description as named fields."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from simhitch.contract import Choice, Column, InputError, Integer, Real, unknown
from simhitch.loading.extras import needs
from simhitch.sources.outside import Outline, Variable

_REALS = ("Real", "Float32", "Float64")
_NO_BOUND = 1e30  # exporters write the largest number of a type for "none"


def read_description(path: Path) -> Any:
    """The description of an FMU that can run here."""
    with needs("fmu", "running an FMU"):
        import fmpy
    if not path.is_file():
        raise unknown("file", str(path), map(str, path.parent.glob("*.fmu")))
    try:
        # Many FMUs that run well break some rule of the schema.
        description = fmpy.read_model_description(path, validate=False)
        platforms = fmpy.supported_platforms(path)
    except Exception as error:  # FMPy raises the base class
        raise InputError(f"{path} cannot be read as an FMU: {error}") from error
    if description.fmiVersion == "1.0":
        raise InputError(f"{path} is for FMI 1; export it again for FMI 2 or 3")
    if description.coSimulation is None:
        raise InputError(f"{path} brings no solver; export it again for co-simulation")
    if fmpy.platform not in platforms:
        remedy = f"run: fmpy compile {path}" if "c-code" in platforms else "export it again for it"
        listed = ", ".join(platforms) or "nothing"
        raise InputError(f"{path} is built for {listed}, and this is {fmpy.platform}; {remedy}")
    _add_unsigned_bounds(description, path)
    return description


def is_energyplus(description: Any, path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        has_input_file = any(name.lower().endswith(".idf") for name in archive.namelist())
    return has_input_file or "energyplus" in (description.generationTool or "").lower()


def array_lengths(description: Any) -> dict[str, int]:
    """The variables that give the length of an array, with their own values."""
    dimensions = (each for v in description.modelVariables for each in v.dimensions)
    return {d.variable.name: int(d.variable.start) for d in dimensions if d.start is None}


def resize(description: Any, lengths: Mapping[str, int]) -> None:
    """Gives each array the shape that these values of `array_lengths` lead to."""
    for each in description.modelVariables:
        each.shape = tuple(
            lengths[d.variable.name] if d.start is None else d.start for d in each.dimensions
        )


def items_of(enumeration: Any) -> dict[int, str]:
    """The values that it may take, with their names."""
    low, high = _bound(enumeration, "min", -math.inf), _bound(enumeration, "max", math.inf)
    items = {int(item.value): item.name for item in getattr(enumeration.declaredType, "items", ())}
    return {value: name for value, name in items.items() if low <= value <= high}


def _add_unsigned_bounds(description: Any, path: Path) -> None:
    """FMPy leaves them out."""
    unsigned = {v.name: v for v in description.modelVariables if v.type.startswith("UInt")}
    if unsigned:
        with zipfile.ZipFile(path) as archive:
            root = ElementTree.fromstring(archive.read("modelDescription.xml"))
        for element in root.iterfind("ModelVariables/*"):
            for named in element.iter():  # the variable, and its aliases
                if variable := unsigned.get(named.get("name")):
                    variable.min, variable.max = element.get("min"), element.get("max")


def describe_fmu(description: Any, name: str) -> Outline:
    """Outputs are observed, inputs are actions, and parameters are starts.

    A task may also name any other variable to observe, a tunable parameter to act on, and a state
    or an input to start from. Of several names for one variable, the first is the usual one.
    """
    variables = [
        each
        for each in description.modelVariables
        if each.type not in ("Clock", "Binary") and not each.clocks
    ]
    taken: set[tuple[str, str, int]] = set()
    tables: dict[str, dict[str, Variable]] = {"observation": {}, "action": {}, "start": {}}
    options = {"step_size": _default(description, "stepSize")}
    for each in variables:
        field, causality = _field(each), each.causality
        is_parameter = causality in ("parameter", "structuralParameter")
        is_seed = is_parameter and each.name.lower() == "seed" and field is not None
        is_settable = each.variability != "constant"
        uses = {"observation": causality == "output"}
        if causality == "input" or (causality == "parameter" and each.variability == "tunable"):
            uses["action"] = causality == "input"
        if is_parameter or causality == "input" or (is_settable and each.initial == "exact"):
            uses["start"] = is_parameter and not is_seed
        for table, is_usual in uses.items():
            note = each.description or ("" if field else each.type)
            is_alias = (key := (table, each.type, each.valueReference)) in taken
            taken.update([key] if is_usual else [])
            start_value = _start(each, field)
            tables[table][each.name] = Variable(
                field, 0, start_value, note, is_usual and not is_alias
            )
        if is_seed:
            options["seed_parameter"] = each.name
    metrics = {
        name: Variable(Real(unit=getattr(each.field, "unit", "")), usual=False)
        for name, each in tables["observation"].items()
        if each.field and not each.field.shape
    }
    if stop_time := _default(description, "stopTime"):
        options["stop_time"] = stop_time
    observation, action, start = tables.values()
    return Outline(name, observation, action, start, metrics, options=options, ends=bool(stop_time))


def _default(description: Any, name: str) -> Any:
    value = getattr(description.defaultExperiment, name, None)
    return None if value is None else float(value)


def _field(variable: Any) -> Column | None:
    shape = variable.shape or ()
    if variable.type == "String" or 0 in shape:
        return None
    if variable.type == "Boolean":
        return Choice(2, shape=shape)
    low, high = _bound(variable, "min", -math.inf), _bound(variable, "max", math.inf)
    if variable.type in _REALS:
        return Real(low, high, shape=shape, unit=_attribute(variable, "unit") or "")
    if variable.type == "Enumeration" and (items := items_of(variable)):
        values = range(min(items), max(items) + 1)
        if len(values) == len(items):
            names = tuple(items[value] for value in values)
            return Choice(len(names), shape=shape, first=values[0], names=names)
        low, high = values[0], values[-1]
    if variable.type != "Enumeration":  # ctypes would let a value that is too large wrap round
        bits = int("".join(filter(str.isdigit, variable.type)) or 32)
        least = 0 if variable.type.startswith("U") else -(2 ** (bits - 1))
        low, high = max(low, least), min(high, least + 2**bits - 1)
    return Integer(low, high, shape=shape)


def _attribute(variable: Any, name: str) -> Any:
    """A variable's own, or else that of its declared type."""
    return getattr(variable, name) or getattr(variable.declaredType, name, None)


def _bound(variable: Any, name: str, absent: float) -> float:
    bound = float(_attribute(variable, name) or absent)
    return bound if abs(bound) < _NO_BOUND else absent


def _start(variable: Any, field: Column | None) -> Any:
    if variable.start is None or field is None:
        return variable.start
    words = {"true": "1", "false": "0"}
    kind = float if isinstance(field, Real) else int
    values = [kind(words.get(word, word)) for word in variable.start.lower().split()]
    return values[0] if len(values) == 1 and not field.shape else None
