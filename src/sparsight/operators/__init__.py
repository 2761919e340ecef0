"""Measurement operators as torch modules, and simulation through them."""
