"""The Wiener filter that every physics offers, and the Gaussian prior behind it."""
