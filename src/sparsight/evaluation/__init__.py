"""Comparisons of methods on known images, their statistics and their reports."""
