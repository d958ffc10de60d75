"""Estimates with their influence values, and the intervals built on them."""
