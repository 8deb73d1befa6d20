"""Users' files as plain values: a module for each format, found through `registry`."""
