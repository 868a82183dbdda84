"""The verdict: its record, its dictionary and its words."""
