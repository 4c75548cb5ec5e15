"""Plays episodes again with one thing changed. Several rules share each."""
