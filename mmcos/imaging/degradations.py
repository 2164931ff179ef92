"""Low light, haze, low resolution and a sensor at night for training, and four more kinds that training never sees.

Lengths are given for a 352-pixel image and grow with the image, so that a copy degraded at full size looks,
once reduced, much like one degraded at the network's size. Noise is per pixel.
"""

import hashlib
from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from mmcos.errors import MmcosError

LEVELS = ('light', 'medium', 'heavy')
_REFERENCE_SIZE = 352
_NOISE_TILE = 512
_CAST, _GREY_SHARE = 0.3, 0.2  # the stops by which each colour may stray, and how many night frames have none

# Each setting's range at the light, medium and heavy level.
RANGES = {
    'gamma': ((1.2, 1.6), (1.6, 2.2), (2.2, 2.6)),
    'gain': ((0.75, 0.95), (0.5, 0.75), (0.4, 0.5)),
    'sensor noise': ((2, 5), (5, 10), (10, 18)),
    'haze density': ((0.3, 0.8), (0.8, 1.6), (1.6, 2.2)),
    'airlight': ((0.7, 1.0), (0.7, 1.0), (0.7, 1.0)),
    'reduction': ((2, 2), (2, 3), (3, 4)),
    'lens blur': ((0.2, 0.8), (0.8, 1.6), (1.6, 3.0)),
    'compression noise': ((0, 2), (1, 4), (3, 7)),
    'jpeg quality': ((80, 95), (60, 80), (45, 60)),
    'exposure': ((1.5, 2.0), (2.0, 3.0), (3.0, 4.5)),
    'snow cover': ((0.02, 0.05), (0.06, 0.12), (0.15, 0.25)),
    'motion': ((5, 9), (11, 17), (21, 31)),
    'noise': ((10, 15), (20, 30), (40, 55)),
    'stops lost': ((1.0, 3.0), (3.0, 4.6), (4.6, 5.65)),  # down to a fiftieth of the light
    'stops of photons': ((12, 16), (12, 16), (12, 16)),  # that a white pixel would catch in full light
    'read noise': ((0.5, 3), (0.5, 3), (0.5, 3)),  # in photons
    'toe': ((1.0, 1.2), (1.0, 1.4), (1.0, 1.6)),  # the gamma by which a camera deepens its shadows
}

_Draw = Callable[[str], float]


def degrade(image: np.ndarray, preset: str, level: str, rng: np.random.Generator) -> np.ndarray:
    """A degraded copy of a uint8 RGB image, of the same size and aligned with it."""
    check_names(preset, level)

    def draw(setting: str) -> float:
        return rng.uniform(*RANGES[setting][LEVELS.index(level)])

    image = np.ascontiguousarray(image)
    for step in _STEPS[preset]:
        image = step(image, draw, rng)
    return image


def check_names(preset: str, level: str) -> None:
    if preset not in PRESETS:
        raise MmcosError(f'unknown degradation {preset!r}; choose from {", ".join(PRESETS)}')
    if level not in LEVELS:
        raise MmcosError(f'unknown level {level!r}; choose from {", ".join(LEVELS)}')


def rng_for(name: str, seed: int) -> np.random.Generator:
    """An image's own generator, so that its degradation does not depend on order, worker or machine."""
    digest = hashlib.sha256(f'{seed}/{name}'.encode(errors='surrogateescape')).digest()
    return np.random.default_rng(int.from_bytes(digest, 'big'))


def _low_light(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    curve = 255 * np.linspace(0, 1, 256) ** draw('gamma')
    illumination = draw('gain') * (0.7 + 0.3 * _smooth_field(rng))
    darker = cv2.LUT(image, curve.round().astype(np.uint8))
    darker = cv2.multiply(darker, _spread(illumination, image), scale=1 / 255)
    return _add_noise(darker, draw('sensor noise'), rng)


def _night(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    """Too little light on a sensor. It counts photons, so the work is in linear light, and noise grows with it."""
    is_grey = rng.random() < _GREY_SHARE
    if is_grey:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)  # sRGB's curve
    cast = 1 if is_grey else 2 ** rng.uniform(-_CAST, _CAST, 3)
    exposure = (2 ** -draw('stops lost') * cast * (0.7 + 0.3 * _smooth_field(rng))).astype(np.float32)
    light = cv2.LUT(image, linear) * cv2.resize(exposure, image.shape[1::-1])
    white = 2 ** draw('stops of photons')
    light += (
        np.sqrt(light * white + draw('read noise') ** 2)
        / white
        * rng.standard_normal(light.shape, np.float32)
    )
    light = light.clip(0, 1)
    stored = np.where(light <= 0.0031308, 12.92 * light, 1.055 * cv2.pow(light, 1 / 2.4) - 0.055)
    darker = cv2.convertScaleAbs(cv2.pow(stored, draw('toe')), alpha=255)
    return cv2.cvtColor(darker, cv2.COLOR_GRAY2RGB) if is_grey else darker


def _haze(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    """I t + A (1 - t), with t = exp(-density * depth) over a random depth, as these sets have none."""
    transmission = np.exp(-draw('haze density') * (0.3 + 0.7 * _smooth_field(rng)))
    airlight = draw('airlight') + rng.uniform(-0.025, 0.025, 3)
    direct = cv2.multiply(image, _spread(transmission, image), scale=1 / 255)
    return cv2.add(direct, _spread(airlight * (1 - transmission), image))


def _low_res(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    reduction = draw('reduction')
    blurred = cv2.GaussianBlur(image, (0, 0), draw('lens blur') * _scale(image))
    small = cv2.resize(blurred, (max(1, round(width / reduction)), max(1, round(height / reduction))))
    small = _add_noise(small, draw('compression noise'), rng)
    quality = [cv2.IMWRITE_JPEG_QUALITY, round(draw('jpeg quality'))]
    jpeg = cv2.imencode('.jpg', cv2.cvtColor(small, cv2.COLOR_RGB2BGR), quality)[1]
    decoded = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    assert decoded is not None
    return cv2.resize(cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB), (width, height))


def _over_exposure(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    light = _spread(0.75 + 0.25 * _smooth_field(rng), image)
    return cv2.multiply(image, light, scale=draw('exposure') / 255)


def _snow(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    height, width = image.shape[:2]
    cover = draw('snow cover')
    grid = (max(2, round(height / _scale(image))), max(2, round(width / _scale(image))))
    field = cv2.GaussianBlur(rng.standard_normal(grid, np.float32), (0, 0), 1.5)
    flakes = (field > np.quantile(field, 1 - cover)).astype(np.float32)
    flakes = cv2.filter2D(flakes, -1, _streak(5, rng.uniform(60, 120)))
    # Falling snow also veils the scene.
    opacity = cv2.resize(cover + (1 - cover) * flakes, (width, height))
    veil = cv2.cvtColor(cv2.convertScaleAbs(opacity, alpha=255), cv2.COLOR_GRAY2RGB)
    return cv2.add(image, cv2.multiply(255 - image, veil, scale=1 / 255))


def _blur(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    return cv2.filter2D(image, -1, _streak(draw('motion') * _scale(image), rng.uniform(0, 180)))


def _noise(image: np.ndarray, draw: _Draw, rng: np.random.Generator) -> np.ndarray:
    return _add_noise(image, draw('noise'), rng)


def _scale(image: np.ndarray) -> float:
    return (image.shape[0] * image.shape[1]) ** 0.5 / _REFERENCE_SIZE


def _smooth_field(rng: np.random.Generator) -> np.ndarray:
    """32x32x1, spanning 0 to 1."""
    field = cv2.resize(rng.random((3, 3)), (32, 32), interpolation=cv2.INTER_CUBIC)
    return ((field - field.min()) / np.ptp(field))[..., None]


def _spread(field: np.ndarray, image: np.ndarray) -> np.ndarray:
    """A small field in 0 to 1, as uint8 RGB at the image's size: 8-bit arithmetic is what makes this fast."""
    small = (field.clip(0, 1) * np.full(3, 255)).round().astype(np.uint8)
    return cv2.resize(small, (image.shape[1], image.shape[0]))


def _streak(length: float, degrees: float) -> np.ndarray:
    """A centred line of unit sum."""
    reach = int(length / 2) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    line = (length / 2 + 0.5 - abs(x * cos + y * sin)).clip(0, 1) * (1 - abs(y * cos - x * sin)).clip(0, 1)
    return (line / line.sum()).astype(np.float32)


@cache
def _noise_pool() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(4 * 3 * _NOISE_TILE**2, np.float32)


def _add_noise(image: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Gaussian noise, cut at random from a fixed pool: drawing it afresh costs more than all the rest."""
    pool, result = _noise_pool(), np.empty_like(image)
    for top in range(0, image.shape[0], _NOISE_TILE):
        for left in range(0, image.shape[1], _NOISE_TILE):
            window = np.s_[top : top + _NOISE_TILE, left : left + _NOISE_TILE]
            tile = image[window]
            start = rng.integers(len(pool) - tile.size)
            noise = pool[start : start + tile.size].reshape(tile.shape)
            result[window] = cv2.addWeighted(tile.astype(np.float32), 1, noise, deviation, 0, dtype=cv2.CV_8U)
    return result


_STEPS = {
    'low-light': (_low_light,),
    'haze': (_haze,),
    'low-res': (_low_res,),
    # In the order that light meets them: the air, the exposure, then the camera's processing.
    'combined': (_haze, _low_light, _low_res),
    'over-exposure': (_over_exposure,),
    'snow': (_snow,),
    'blur': (_blur,),
    'noise': (_noise,),
    'night': (_night,),
}
PRESETS = tuple(_STEPS)
