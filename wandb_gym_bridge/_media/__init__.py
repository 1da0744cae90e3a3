"""From frames to an mp4, as they come. Imports numpy, so it is loaded only when needed."""
