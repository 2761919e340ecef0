"""Observations and results: plain data, with no torch."""
