"""The networks as mmseg models."""
