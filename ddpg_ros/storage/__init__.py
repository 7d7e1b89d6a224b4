"""Files and their formats: policies, checkpoints, the experience log and the run directory."""
