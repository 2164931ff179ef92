"""A stand-in for a network, which starts at once and calls every bright pixel an object."""

import numpy as np

from mmcos.imaging.resizing import resize_photo
from mmcos.inference import Maps, ModelInfo


class Bright:
    batch_size = 2

    def __init__(self, size=(48, 64), stop_after=None):
        self.info, self.images, self.stop_after = ModelInfo(size), 0, stop_after

    def fit(self, photo):
        return resize_photo(photo, self.info.size)

    def run(self, images, restore, stages):
        if self.stop_after is not None and self.images >= self.stop_after:
            raise KeyboardInterrupt
        self.images += len(images)
        return Maps((images[..., 1:2].astype(np.float32) - 128) / 16)


def scene(*boxes, level=240):
    """Dark, with a bright box at each left, top, width and height."""
    pixels = np.full((48, 64, 3), 20, np.uint8)
    for left, top, width, height in boxes:
        pixels[top : top + height, left : left + width] = level
    return pixels
