"""Faces: adapters from the contract to the interfaces of other libraries."""
