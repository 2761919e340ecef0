"""Interferometers, which sample an image's Fourier transform."""
