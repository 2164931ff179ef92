import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def shape():
    """A mask with no symmetry, so that any flip or turn shows."""
    y, x = np.mgrid[:48, :64]
    return (np.hypot(y - 18, x - 22) < 13) | ((y > 30) & (y < 42) & (x > 36) & (x < 58))


@pytest.fixture
def photo():
    """Smooth enough to survive JPEG, with a different ramp in each channel."""
    y, x = np.mgrid[:48, :64]
    return np.stack([4 * x, 5 * y, 250 - 2 * x - 2 * y], axis=-1).astype(np.uint8)


@pytest.fixture
def turned():
    """Options that make Pillow save an EXIF orientation."""

    def options(orientation):
        exif = Image.Exif()
        exif[274] = orientation
        return {'exif': exif}

    return options


@pytest.fixture
def touch(tmp_path):
    """Make empty files: pairing looks only at names."""

    def make(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        return tmp_path

    return make
