"""The pages, plots, CSV files and text in which `evaluate`, `study` and `design` give their results."""
