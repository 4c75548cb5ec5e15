"""Offers a simulator over dm_env_rpc."""

from simhitch.targets.rpc.server import Server

__all__ = ["Server"]
