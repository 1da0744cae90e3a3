"""From a clip to a row of the right run. Knows nothing of recorders."""
