"""One package per input format, and the code that they share."""
