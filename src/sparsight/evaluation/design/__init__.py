"""A design compares SPIDER layouts, or searches for better ones, with no training."""
