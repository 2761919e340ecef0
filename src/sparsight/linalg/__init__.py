"""Linear operators and the algorithms on them, with no knowledge of any instrument."""
