"""Training data, losses and the one training loop."""
