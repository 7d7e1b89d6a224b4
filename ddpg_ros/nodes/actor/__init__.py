"""The actor node."""
