"""Finding a source by name, and running its episodes."""
