"""Episode resets by service or user function."""
