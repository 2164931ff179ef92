from collections.abc import Sequence

from mmseg.registry import MODELS

from mmcos.models.decode_heads.binary import BinaryHead
from mmcos.nn.pyramid import PyramidDecoder


@MODELS.register_module()
class NUNHead(BinaryHead):
    """NUN's light top-down head. In a `Segmentor` it makes the plain baseline.

    Args:
        subpixel: predict every pixel, and not every fourth, for objects only a few pixels wide.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 64, subpixel: bool = False, **kwargs: object
    ) -> None:
        super().__init__(in_channels, channels, **kwargs)  # type: ignore[arg-type]
        self.decoder = PyramidDecoder(in_channels, channels, subpixel)
