"""The command line: the only layer that prints.

So that `--help` is quick, a command's module is imported on use, and imports its workflow inside its function.
"""

from sparsight.cli.app import main

__all__ = ["main"]
