"""A training run: the learner with its evaluation, metrics and run directory."""
