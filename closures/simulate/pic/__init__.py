"""A relativistic, electromagnetic particle-in-cell code in two dimensions. See docs/pic.md."""
