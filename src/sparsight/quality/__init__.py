"""Image metrics and plots. Nothing here imports torch."""
