"""Policies: their weights, networks, inference backends and export."""
