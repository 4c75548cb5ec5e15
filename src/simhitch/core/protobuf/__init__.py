"""Protobuf observations: fields derived from a schema, and bytes decoded into them."""

from simhitch.core.extras import needs

with needs("rpc", "decoding protobuf"):
    from simhitch.core.protobuf.decoder import MessageDecoder
    from simhitch.core.protobuf.schema import message_class

__all__ = ["MessageDecoder", "message_class"]
