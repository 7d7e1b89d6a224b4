"""Shared test helpers, mocks and environments."""
