"""Hooks, loops and checkpoints for mmengine's Runner."""
