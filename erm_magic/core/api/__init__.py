"""The public functions. Each builds records or runs refits, and returns a Report."""
