"""What is known of an episode: its facts, its labels, and sums over many."""
