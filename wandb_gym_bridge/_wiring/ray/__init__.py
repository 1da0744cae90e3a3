"""What the bridge does in a script that uses Ray. None of it loads Ray before the script does."""
