"""One module per verb. A verb connects the config to the library."""
