"""Importing what may be missing or broken: the user's code, and optional dependencies."""
