"""For people who keep their own RLlib set-up."""

from simhitch.faces.rllib import DecodeActions, EncodeObservations, configure

__all__ = ["DecodeActions", "EncodeObservations", "configure"]
