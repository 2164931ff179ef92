"""Concealed object segmentation for MMSegmentation. Importing this makes mmseg importable."""

from pathlib import Path
from typing import TYPE_CHECKING

from mmcos import compat
from mmcos.version import __version__ as __version__

if TYPE_CHECKING:
    from mmcos.apis.predictor import Predictor

compat.install()


def load(checkpoint: str | Path, device: str | None = None, fast: bool | str = True) -> 'Predictor':
    """Load a trained model. Call the result on a path, a PIL image, an RGB array or a list of them."""
    from mmcos.apis.predictor import Predictor

    return Predictor(checkpoint, device, fast)
