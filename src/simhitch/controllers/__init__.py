"""What can act on a simulator, other than a trained policy."""
