"""Follow batches through networks that the user's own loops train and score."""
