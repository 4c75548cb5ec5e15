"""Protobuf and dm_env_rpc on the wire."""
