"""How each family of instruments measures, and what it can compute quickly."""
