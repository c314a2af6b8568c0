"""Frozen results, and the Report that composes them."""
