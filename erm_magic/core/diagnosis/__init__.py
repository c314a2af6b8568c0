"""Where a model's risk comes from, measured by refitting it."""
