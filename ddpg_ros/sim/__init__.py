"""The built-in simulators, their registry, and policy evaluation in them."""
