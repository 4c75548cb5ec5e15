"""What episodes say about learning, from plain arrays. A training's diagnosis uses it too."""
