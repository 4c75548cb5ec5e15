"""A Model or an EventModel."""

from functools import partial
from typing import Any

from simhitch.modelling.model import Model, ModelWorld
from simhitch.sources.registry import descends_from


def recognises(source: Any, options: Any) -> bool:
    return descends_from(source, "simhitch.Model", "simhitch.EventModel")


def load(model: Any, options: Any) -> Any:
    if isinstance(model, Model):
        return partial(ModelWorld, model)
    from simhitch.modelling.events import EventWorld

    return partial(EventWorld, model)
