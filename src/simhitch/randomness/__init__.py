"""Random numbers that depend on an episode's seed alone."""
