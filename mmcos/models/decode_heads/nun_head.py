from collections.abc import Sequence
from typing import Any

from mmseg.registry import MODELS

from mmcos.models.decode_heads.binary import BinaryHead
from mmcos.nn.pyramid import PyramidDecoder


@MODELS.register_module()
class NUNHead(BinaryHead):
    """NUN's light top-down head. In a stock `EncoderDecoder` it makes the plain baseline."""

    def __init__(self, in_channels: Sequence[int], channels: int = 64, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.decoder = PyramidDecoder(in_channels, channels)
