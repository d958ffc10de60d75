"""Smooth a pseudo-outcome over a dose: weights, bandwidth, support and local fits."""
