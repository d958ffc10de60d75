"""Learners, as ordinary scikit-learn estimators."""
