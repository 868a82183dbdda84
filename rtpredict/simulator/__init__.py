"""Seeded 0-D shots for the demo and for tests. They say nothing of skill on a real machine."""

from rtpredict.simulator.programme import CAUSES, KINDS
from rtpredict.simulator.reference import assumed
from rtpredict.simulator.shots import ControlledShot, simulate

__all__ = ["CAUSES", "KINDS", "ControlledShot", "assumed", "simulate"]
