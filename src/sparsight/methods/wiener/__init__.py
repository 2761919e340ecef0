"""The method `wiener`, its error map, and the check on the data."""
