"""Checkpoints: their format, whether they fit, building a model from one, and the built-in models."""
