"""Discovery of the two-fluid moment equations (arXiv:2506.14048)."""
