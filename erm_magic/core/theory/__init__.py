"""Synthetic and finite worlds, where the true risk can be computed."""
