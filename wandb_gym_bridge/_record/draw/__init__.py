"""In the render process: from a trace to a video."""
