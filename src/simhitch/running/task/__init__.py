"""Task files: what a source cannot say of itself, such as its reward, bounds and horizon."""

from simhitch.core.formula import Step
from simhitch.running.task.file import Task, read_task
from simhitch.running.task.simulator import open_task

__all__ = ["Step", "Task", "open_task", "read_task"]
