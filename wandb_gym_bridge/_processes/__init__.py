"""Carries clips from worker processes to the process that owns the run."""
