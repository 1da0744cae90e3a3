"""Notices when a recorder finishes an mp4. Knows nothing of wandb."""
