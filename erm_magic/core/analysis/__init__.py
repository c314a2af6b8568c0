"""The entry points, each returning a Report."""
