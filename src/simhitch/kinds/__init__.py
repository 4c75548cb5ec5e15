"""One module for each kind of source. `sources.registry` finds them, and says what each holds."""
