"""Readers of coord-sim's network, service and traffic files, and the files used by default."""
