"""Trained controllers, their file format, and a runtime that needs only NumPy."""

from simhitch.policy.file import load_policy, save_policy
from simhitch.policy.memory import Memory
from simhitch.policy.network import Layer, Network
from simhitch.policy.pid import Pid, PidLoop
from simhitch.policy.policy import Policy, Sample
from simhitch.policy.ranges import GuardWarning, Status
from simhitch.policy.role import RolePolicy

__all__ = [
    "GuardWarning",
    "Layer",
    "Memory",
    "Network",
    "Pid",
    "PidLoop",
    "Policy",
    "RolePolicy",
    "Sample",
    "Status",
    "load_policy",
    "save_policy",
]
