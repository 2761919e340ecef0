"""The methods that have trained weights."""
