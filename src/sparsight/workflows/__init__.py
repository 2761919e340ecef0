"""What the commands do, as functions from files to files. Nothing here prints, and torch loads after the checks."""
