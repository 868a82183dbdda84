"""Which frames are accepted, and whether they come on time."""
