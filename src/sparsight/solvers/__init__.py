"""Inverses that need no training."""
