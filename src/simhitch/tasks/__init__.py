"""Task files: what a source cannot say of itself, such as its reward, bounds and horizon."""

from simhitch.modelling.formula import Step
from simhitch.tasks.file import Task, read_task
from simhitch.tasks.opening import open_task

__all__ = ["Step", "Task", "open_task", "read_task"]
