"""Frames in and images out as they come, and a page that shows them."""
