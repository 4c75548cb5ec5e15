"""Plays episodes on instances of an environment, and records them."""
