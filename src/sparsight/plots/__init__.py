"""Matplotlib figures. Nothing here imports torch."""
