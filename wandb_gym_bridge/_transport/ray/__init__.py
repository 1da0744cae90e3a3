"""How a Ray worker, which may share no disk with the run's process, reaches it."""
