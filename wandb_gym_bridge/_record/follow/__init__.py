"""In the env's process: sees its episodes, and hands over those worth keeping."""
