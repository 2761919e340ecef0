"""Instruments that blur with a point spread function."""
