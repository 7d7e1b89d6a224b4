"""Task configuration: the schema, task files, the fingerprint and user functions."""
