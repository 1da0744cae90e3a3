"""Every use of a private name of wandb, so that a wandb release costs one edit."""
