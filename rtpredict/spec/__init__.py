"""Signals, frames, verdicts, shots, profiles, models and settings, as types."""
