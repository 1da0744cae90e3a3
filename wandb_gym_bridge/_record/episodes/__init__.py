"""What is known of episodes: each one's facts, the table of them all, and their labels."""
