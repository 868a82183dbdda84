"""Plasma physics, with no state and no I/O."""
