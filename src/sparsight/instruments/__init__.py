"""Instruments as plain data, with no torch. `base` has the interface, and `kinds` the list of them."""
