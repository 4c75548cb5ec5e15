"""Opening a source by name: here, in workers, or on a Ray cluster."""
