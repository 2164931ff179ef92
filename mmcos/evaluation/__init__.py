"""The scores as mmengine metrics."""
