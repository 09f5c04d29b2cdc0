"""Profiles a model."""

from rooflight.measure.profile import measure

__all__ = ["measure"]
