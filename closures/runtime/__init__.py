"""Files, hashing, caching, validation, progress and resource limits."""
