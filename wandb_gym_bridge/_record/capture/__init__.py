"""The ways to keep an episode so that it can be drawn later. Each has a file here."""
