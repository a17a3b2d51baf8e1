"""Closures as source code, formulas and computation graphs. See `writer.export_closure`."""
