"""What was seen to happen: rows, preprocessing steps, fits and scores."""
