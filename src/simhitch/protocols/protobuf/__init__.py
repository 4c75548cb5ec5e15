"""Protobuf observations: fields derived from a schema, and bytes decoded into them."""

from simhitch.loading.extras import needs

with needs("rpc", "decoding protobuf"):
    from simhitch.protocols.protobuf.decoder import MessageDecoder
    from simhitch.protocols.protobuf.schema import message_class

__all__ = ["MessageDecoder", "message_class"]
