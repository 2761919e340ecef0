"""Users' own operators: adapting them to `Operator`, and checking them."""
