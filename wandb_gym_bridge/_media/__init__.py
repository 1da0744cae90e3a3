"""Video files: making them from frames, telling whole from cut off, and making them play."""
