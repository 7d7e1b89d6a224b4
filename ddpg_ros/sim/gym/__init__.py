"""Gymnasium environments as simulated robots."""
