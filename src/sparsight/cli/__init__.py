"""The command line: the only layer that prints.

So that `--help` is quick, a command's module imports NumPy, torch and the rest of the package inside its functions.
"""

from sparsight.cli.app import main

__all__ = ["main"]
