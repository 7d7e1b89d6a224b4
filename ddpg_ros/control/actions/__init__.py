"""Policy selection, exploration and the rate limit."""
