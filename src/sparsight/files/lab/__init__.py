"""The files of an optics lab: detector logs and patterns."""
