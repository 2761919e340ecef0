"""The baselines: weighted adjoints, least squares and total variation."""
