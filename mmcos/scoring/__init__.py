"""Measures, tables and plots, without torch."""
