"""The decoder of "DRRNet: Macro-Micro Feature Fusion and Dual Reverse Refinement for Camouflaged Object
Detection". Equation and table numbers in this package refer to that paper."""

from mmcos.nn.drrnet.decoder import DRRNetDecoder

__all__ = ['DRRNetDecoder']
