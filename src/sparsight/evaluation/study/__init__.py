"""A study trains methods on equal budgets, and compares them over a grid of instruments, noise and pairs."""
