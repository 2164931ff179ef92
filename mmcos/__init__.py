"""Concealed object segmentation for MMSegmentation. Importing this makes mmseg importable."""

from pathlib import Path
from typing import TYPE_CHECKING

from mmcos import compat
from mmcos.version import __version__ as __version__

if TYPE_CHECKING:
    from mmcos.inference import Predictor

compat.install()


def load(
    checkpoint: str | Path,
    device: str | None = None,
    fast: bool | str = True,
    threshold: float | None = None,
    min_area: int = 0,
    tile: bool | None = None,
) -> 'Predictor':
    """Load a trained model. Call the result on a path, a PIL image, an RGB array or a list of them.

    Args:
        checkpoint: a built-in model's name, a checkpoint, or a file from `mmcos export`.
        device: 'cpu', 'cuda' or 'cuda:N'. By default a checkpoint takes a GPU if there is one.
        fast: False is plain fp32, and 'compile' also compiles, for a long job.
        threshold: the probability above which a pixel is object. By default the model's own, 0.5.
        min_area: regions of fewer pixels are not objects.
        tile: whether to work in tiles at the photo's own scale. By default, as the model was trained.
    """
    from mmcos.apis.loading import load_backend
    from mmcos.inference import Predictor

    return Predictor(load_backend(checkpoint, device, fast), threshold, min_area, tile)
