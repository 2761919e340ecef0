"""A single-pixel camera's files are handled here: its patterns, in and out, and its detector's log."""
