"""Trained controllers, their file format, and a runtime that needs only NumPy."""

from simhitch.policy.file import load_policy, save_policy
from simhitch.policy.network import Layer, Network
from simhitch.policy.policy import Policy, RolePolicy

__all__ = ["Layer", "Network", "Policy", "RolePolicy", "load_policy", "save_policy"]
