"""Writing a new simulator, and stating its control problem."""
