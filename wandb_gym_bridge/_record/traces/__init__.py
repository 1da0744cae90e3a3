"""What is kept of an episode so that it can be drawn."""
