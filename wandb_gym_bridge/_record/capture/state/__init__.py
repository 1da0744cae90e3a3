"""Finds and copies what an env's `render` reads. `capture/snapshots.py` puts these parts to use."""
