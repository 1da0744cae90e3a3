"""A run's episodes in Python: as tables, as videos, and as the viewer's page."""
