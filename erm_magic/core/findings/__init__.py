"""Checks that decide whether a score can be trusted."""
