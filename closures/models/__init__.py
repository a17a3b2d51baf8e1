"""Closures as plain `torch.nn.Module` classes."""
