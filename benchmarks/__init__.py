"""Benchmarks of npcausal. Run each from the repository root: ``python -m benchmarks.coverage``."""
