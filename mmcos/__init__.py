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
    min_area: int | None = None,
    tile: bool | None = None,
    outline: float | None = None,
    second_look: bool | None = None,
) -> 'Predictor':
    """Load a trained model. Call the result on a path, a PIL image, an RGB array or a list of them.

    Args:
        checkpoint: a built-in model's name, a checkpoint, or a file from `mmcos export`.
        device: 'cpu', 'cuda' or 'cuda:N'. By default a checkpoint takes a GPU if there is one.
        fast: False is plain fp32, and 'compile' also compiles, for a long job.
        threshold: the score above which an object counts: out of 100, or below 1 a probability.
            Scores come in the same unit. By default the model's own.
        min_area: the pixels that must pass the threshold; 1 keeps every speck. By default the model's own.
        tile: whether to work in tiles at the photo's own scale. By default the model's own.
        outline: the probability at which objects are outlined. By default 0.5, or the threshold if lower.
        second_look: whether to look again at a small find, on a crop. By default the model's own.
    """
    from mmcos.apis.loading import load_backend
    from mmcos.inference import Predictor

    return Predictor(load_backend(checkpoint, device, fast), threshold, min_area, tile, outline, second_look)
