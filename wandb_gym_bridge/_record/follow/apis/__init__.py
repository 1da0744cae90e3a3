"""What is particular to each env library."""
