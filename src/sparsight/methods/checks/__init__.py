"""What every method with physics checks in its data: outliers, an offset, and whether any scene could give them."""
