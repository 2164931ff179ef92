"""A generated camouflage set, for the demo and for tests.

Object and background share their colours and their grey levels. Only the pattern differs: broad ripples
run across the background, and narrower stripes run down the object.
"""

from pathlib import Path

import cv2
import numpy as np

from mmcos.imaging.degradations import rng_for
from mmcos.imaging.writing import write_image

# Dark, middle and light tones of a habitat.
_HABITATS = np.array(
    [
        [(38, 66, 34), (118, 152, 72), (226, 232, 170)],
        [(92, 58, 30), (190, 146, 88), (250, 234, 194)],
        [(16, 62, 86), (62, 152, 162), (208, 240, 228)],
        [(54, 42, 40), (146, 122, 102), (234, 224, 208)],
        [(88, 34, 26), (204, 112, 52), (250, 222, 148)],
    ]
)


def write_camouflage_set(root: str | Path, train: int, test: int, size: int, seed: int) -> None:
    """Write `root/{train,test}/{images,masks}`. An image depends only on its name, the size and the seed."""
    for split, count in (('train', train), ('test', test)):
        for index in range(count):
            name = f'{split}-{index:04d}'
            # Not the name alone, which seeds the image's degradation.
            image, mask = camouflage_pair(size, rng_for(f'scene/{name}', seed))
            write_image(Path(root, split, 'images', f'{name}.png'), image)
            write_image(Path(root, split, 'masks', f'{name}.png'), mask)


def camouflage_pair(size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 RGB image and its boolean mask, both `size` pixels square."""
    y, x = (np.mgrid[:size, :size].astype(np.float32) + 0.5) / size
    mask = _outline(x, y, rng)
    # Both are coarse enough to outlast a threefold reduction at 64 px.
    ripples = _wave(x, y, np.pi / 2 + rng.uniform(-0.35, 0.35), rng.uniform(5, 6.5), rng)
    stripes = _wave(x, y, rng.uniform(-0.35, 0.35), rng.uniform(7, 8.5), rng)
    pattern = np.empty_like(x)
    for region, texture in ((~mask, ripples), (mask, stripes)):
        # Ranking gives both regions the same histogram, so no colour threshold can tell them apart.
        pattern[region] = np.linspace(0, 1, region.sum())[texture[region].argsort().argsort()]
    pattern = cv2.GaussianBlur(pattern, (0, 0), size / 200) + 0.05 * _clouds(size, 4, rng)
    tones = _HABITATS[rng.integers(len(_HABITATS))] + rng.uniform(-12, 12, 3)
    image = np.stack([np.interp(pattern, (0.05, 0.5, 0.95), channel) for channel in tones.T], axis=-1)
    return (image + rng.normal(0, 3, (size, size, 1))).clip(0, 255).astype(np.uint8), mask


def _outline(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A lobed blob that covers 14 to 32% of the image."""
    centre = rng.uniform(0.28, 0.72, 2)
    angle = np.arctan2(y - centre[1], x - centre[0])
    lobes = sum(rng.uniform(0, 0.45) / k * np.cos(k * angle + rng.uniform(0, 2 * np.pi)) for k in (2, 3, 4))
    distance = np.hypot(x - centre[0], y - centre[1]) / (1 + lobes)
    return distance <= np.quantile(distance, rng.uniform(0.14, 0.32))


def _wave(x: np.ndarray, y: np.ndarray, angle: float, cycles: float, rng: np.random.Generator) -> np.ndarray:
    along = x * np.cos(angle) + y * np.sin(angle)
    phase = 2 * np.pi * (cycles * along + rng.random()) + 1.1 * _clouds(len(x), 5, rng)
    return np.sin(phase) + 0.2 * _clouds(len(x), 20, rng)


def _clouds(size: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    return cv2.resize(rng.standard_normal((cells, cells)), (size, size), interpolation=cv2.INTER_CUBIC)
