"""A guarded policy as source code that needs no Python: C, Java, and an FMU of the C."""
