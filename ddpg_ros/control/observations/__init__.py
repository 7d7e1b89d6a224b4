"""From sensor messages to validated observations."""
