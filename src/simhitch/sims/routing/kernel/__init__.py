"""The event loop, compiled by Numba.

Numba's cache notices changes only to the file of an entry point. After editing another file here,
delete this folder's `__pycache__`.
"""
