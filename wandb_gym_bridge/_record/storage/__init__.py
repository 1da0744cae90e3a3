"""The formats of kept episodes, and how a folder of them is opened."""
