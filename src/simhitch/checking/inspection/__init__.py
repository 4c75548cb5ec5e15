"""Looks into the user's objects and code."""
