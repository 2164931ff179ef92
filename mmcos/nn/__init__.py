"""The networks, in plain torch: tensors in, tensors out."""

from mmcos.nn.interface import FastPart, Output, TensorModel

__all__ = ['FastPart', 'Output', 'TensorModel']
