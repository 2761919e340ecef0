"""One reader or writer per file format. Nothing here imports torch."""
