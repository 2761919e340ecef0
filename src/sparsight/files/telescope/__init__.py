"""Telescopes' files are read and written here. `opening` picks the reader, and each reader gives `Visibilities`."""
