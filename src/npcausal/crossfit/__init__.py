"""Folds, seeds, parallel work, and the adjustment of held-out predictions."""
