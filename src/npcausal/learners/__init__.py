"""Learners, as ordinary scikit-learn estimators."""

from npcausal.learners.density import AdaptiveDensity

__all__ = ["AdaptiveDensity"]
