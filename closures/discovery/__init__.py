"""Discovery of governing equations by sparse regression."""
