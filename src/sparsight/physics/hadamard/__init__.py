"""Single-pixel cameras with Hadamard patterns."""
