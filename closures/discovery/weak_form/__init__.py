"""Weak-form discovery of MHD and other PDEs (arXiv:2312.05339)."""
