"""Densities: the default estimator's parts, and integrals and contrasts of fitted ones."""
