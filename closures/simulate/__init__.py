"""Built-in simulators. Each writes a store."""
