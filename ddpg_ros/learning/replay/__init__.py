"""The replay buffer and its sampling."""
