"""Follows envs that step many episodes at once. Their episodes become the same rows and traces."""
