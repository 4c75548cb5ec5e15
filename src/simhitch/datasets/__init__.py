"""Offline datasets: recorded from a simulator or imported from a plant's log, and exported."""

from simhitch.datasets.dataset import Dataset, load_dataset
from simhitch.datasets.exports import export_dataset
from simhitch.datasets.folder import is_dataset
from simhitch.datasets.logs import import_log
from simhitch.datasets.recording import record

__all__ = ["Dataset", "export_dataset", "import_log", "is_dataset", "load_dataset", "record"]
