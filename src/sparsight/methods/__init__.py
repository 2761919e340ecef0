"""The table of methods, `Reconstructor`, model files and the shipped weights."""
