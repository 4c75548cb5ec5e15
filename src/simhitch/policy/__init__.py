"""Trained controllers, their file format, and a runtime that needs only NumPy."""

from simhitch.policy.file import load_policy, save_policy
from simhitch.policy.memory import Memory
from simhitch.policy.network import Layer, Network
from simhitch.policy.pid import Pid, PidLoop
from simhitch.policy.policy import Policy
from simhitch.policy.role import RolePolicy

__all__ = [
    "Layer",
    "Memory",
    "Network",
    "Pid",
    "PidLoop",
    "Policy",
    "RolePolicy",
    "load_policy",
    "save_policy",
]
