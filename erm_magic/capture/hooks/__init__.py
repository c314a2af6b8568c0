"""Two ways to be told when chosen functions start, yield and end. Neither patches anything."""
