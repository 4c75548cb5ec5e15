"""The entry point in Minari datasets that users keep, so its module and name must stay."""

from collections.abc import Mapping
from typing import Any

from simhitch.faces.functions import to_gymnasium
from simhitch.sources.source import Source
from simhitch.targets.gymnasium import GymnasiumFace


def from_stored(
    stored: Mapping[str, Any], normalize: bool, render_mode: str | None = None, **options: Any
) -> GymnasiumFace:
    """The source that `Source.to_json` stored. `options` replace its own."""
    source = Source(stored["name"], options).restored(stored)
    return to_gymnasium(source, normalize=normalize, render_mode=render_mode)
