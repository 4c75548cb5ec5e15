"""Adapters from other kinds of simulator to the contract."""
