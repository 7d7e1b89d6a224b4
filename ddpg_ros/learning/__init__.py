"""The learning algorithms, with their networks and replay."""
