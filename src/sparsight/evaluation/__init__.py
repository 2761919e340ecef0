"""Evaluation scores methods on simulated measurements. `evaluate`, `study` and `design` share `runner.run`."""
