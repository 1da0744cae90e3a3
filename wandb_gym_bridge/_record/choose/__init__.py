"""In the run's process: chooses episodes, keeps them, and has them rendered."""
