"""In the run's process: keeps episodes, logs their curves, and has a few of them rendered."""
