"""An environment that gives protobuf messages, with the option protobuf."""

from typing import Any

ORDER = -1  # it wraps what another kind would take


def recognises(source: Any, options: Any) -> bool:
    return "protobuf" in options and hasattr(source, "step")


def load(env: Any, options: Any) -> Any:
    from simhitch.sources.opening import adapt
    from simhitch.sources.protobuf import decoding

    def decoded(protobuf: Any, descriptors: Any = None, lengths: Any = None, **rest: Any) -> Any:
        return adapt(decoding(env, protobuf, descriptors, lengths), rest)

    return decoded
