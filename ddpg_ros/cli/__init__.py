"""The `ddpg-ros` command."""
