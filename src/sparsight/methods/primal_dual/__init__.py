"""The method `primal-dual`: sparse, non-negative images."""
