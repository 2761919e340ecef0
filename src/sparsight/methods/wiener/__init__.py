"""The method `wiener` and its error map."""
