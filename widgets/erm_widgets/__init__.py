"""The excess-risk explorer: traits, layout and redraws over the shared computation."""
