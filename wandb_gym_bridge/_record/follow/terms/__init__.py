"""Finds the numbers in `info` whose weighted sum is the reward."""
