"""A Model or an EventModel."""

from functools import partial
from typing import Any

from simhitch.modelling.batched import open_batched
from simhitch.modelling.declarations import is_batched
from simhitch.modelling.model import Model
from simhitch.modelling.worlds import ModelWorld
from simhitch.sources.registry import descends_from


def recognises(source: Any, options: Any) -> bool:
    return descends_from(source, "simhitch.Model", "simhitch.EventModel")


def load(model: Any, options: Any) -> Any:
    if isinstance(model, Model):
        return partial(open_batched if is_batched(type(model)) else ModelWorld, model)
    from simhitch.modelling.events import EventWorld

    return partial(EventWorld, model)
