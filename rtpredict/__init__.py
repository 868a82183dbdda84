"""A real-time disruption alarm for tokamaks."""
