"""A periodic 2D multi-fluid and Maxwell solver, whose closures are passed in as callables."""
