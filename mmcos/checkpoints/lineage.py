"""Moved."""

from mmcos.checkpoints.record import trained_images as trained_images
