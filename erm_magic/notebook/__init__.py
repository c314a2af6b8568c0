"""The magics and the hooks around a cell. Importing this package imports nothing heavy."""
