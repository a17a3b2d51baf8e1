"""Sparse regression. Nothing here knows any plasma physics or any true equation."""
