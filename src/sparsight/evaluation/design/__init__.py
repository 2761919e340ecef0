"""Comparing SPIDER layouts, and searching for better ones, with no training."""
