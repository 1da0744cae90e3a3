"""Calls an env's own `render` without disturbing its process, and holds the frames."""
