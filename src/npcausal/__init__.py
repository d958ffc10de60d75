"""Nonparametric causal inference with cross-fitted one-step estimators."""
