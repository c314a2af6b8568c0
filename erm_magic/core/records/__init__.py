"""What was scored, and what is known of it. Functions, magics and watched cells all build these."""
