"""Simulators as RLlib environments, on its new API stack."""
