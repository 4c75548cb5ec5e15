"""Searches for a controller's best numbers, on paired episodes."""
