"""What our dm_env_rpc client and server must agree on."""

from simhitch.loading.extras import needs

with needs("rpc", "dm_env_rpc"):
    import grpc
    from dm_env_rpc.v1 import dm_env_rpc_pb2 as protocol
    from dm_env_rpc.v1 import dm_env_rpc_pb2_grpc as service

__all__ = ["grpc", "protocol", "service"]
