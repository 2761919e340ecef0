"""Studies: methods trained on equal budgets and compared, over a grid of instruments, noise and pairs."""
