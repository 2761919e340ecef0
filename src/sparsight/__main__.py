"""`python -m sparsight`."""

import sys

from sparsight.cli import main

if __name__ == "__main__":
    sys.exit(main())
