"""Text tables are read here: `dialect` finds how cells are written, `layout` where they lie, and `reader` parses.

`loggers` first takes out what instruments write around their numbers.
"""
