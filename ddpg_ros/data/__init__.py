"""The task spec, transitions and episode statistics."""
