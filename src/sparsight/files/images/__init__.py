"""Image files are read and written here."""
