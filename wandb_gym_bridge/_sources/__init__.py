"""Where clips come from. Each source only calls `publish`, and knows nothing of wandb."""
