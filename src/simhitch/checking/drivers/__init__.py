"""A driver speaks one API to one instance, and goes on however that API is broken."""
