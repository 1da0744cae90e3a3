"""Puts the hooks in place, and follows each run from its start to its end."""
