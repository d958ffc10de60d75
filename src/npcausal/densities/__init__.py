"""Densities as plain numpy: the default estimator's parts, and integrals of fitted densities."""
