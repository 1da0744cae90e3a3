"""Draws the episodes that formats 1 and 2 kept as code: snapshots, and replays of one's own env.

Only the render process loads this, and only under `--trust`. `reader.attempt` is its one entry.
"""
