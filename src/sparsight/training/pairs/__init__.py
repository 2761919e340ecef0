"""This package sets training up from recorded pairs of measurements and images."""
