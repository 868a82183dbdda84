"""Replay, the demo, and starting a service for them."""
