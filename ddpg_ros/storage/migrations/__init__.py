"""Conversions of stored payloads from each released format version to the next."""
