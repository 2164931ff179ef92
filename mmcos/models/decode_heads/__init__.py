"""Decode heads with one output channel."""
