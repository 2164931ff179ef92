"""Writing a model as a plain ONNX graph, which any runtime can read."""

import json
import logging
import math
import warnings
from pathlib import Path

import numpy as np
import onnx_ir
import torch
from onnx_ir.passes import common
from onnxscript import FLOAT, optimizer
from onnxscript import opset18 as op
from torch import Tensor, nn

from mmcos.errors import MmcosError
from mmcos.inference.onnx_backend import METADATA_KEY
from mmcos.inference.torch_backend import TorchBackend, segment_bytes


class _Graph(nn.Module):
    """uint8 RGB (B,H,W,3) to probabilities (B,H,W), NUN's restored RGB (B,H,W,3) in [0,1], and logits."""

    def __init__(self, backend: TorchBackend) -> None:
        super().__init__()
        self.network, self.model, self.fast = backend.model.network, backend.model, backend.fast

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        logits, restored, *_ = segment_bytes(self.model, self.fast, image, restore=True, stages=False)
        assert logits is not None
        return logits[..., 0].sigmoid(), *([] if restored is None else [restored]), logits[..., 0]


def write_graph(backend: TorchBackend, images: np.ndarray, path: Path) -> None:
    """`images` are traced. The graph takes any number of their size."""
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')
        program = torch.onnx.export(
            _Graph(backend).eval().requires_grad_(False),
            (torch.from_numpy(images),),
            input_names=['image'],
            output_names=['probability', *['restored'] * backend.info.restores, 'logits'],
            dynamic_shapes=({0: torch.export.Dim('batch')},),
            opset_version=op.version,
            dynamo=True,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            optimize=False,
            verbose=False,
        )
    assert program is not None
    _make_plain(program.model)
    program.model.metadata_props[METADATA_KEY] = json.dumps(backend.info._asdict())
    onnx_ir.save(program.model, path)


def _gelu(x: FLOAT, approximate: str = 'none') -> FLOAT:
    """In the order that runtimes fuse. On the exporter's own, OpenCV crashes."""

    def number(value: float) -> FLOAT:
        return op.Constant(value_float=value)  # type: ignore[return-value]

    if approximate == 'tanh':
        cubic = op.Add(x, op.Mul(op.Pow(x, number(3.0)), number(0.044715)))
        step = op.Tanh(op.Mul(cubic, number(math.sqrt(2 / math.pi))))
    else:
        step = op.Erf(op.Div(x, number(math.sqrt(2))))
    return op.Mul(op.Mul(x, op.Add(step, number(1.0))), number(0.5))


def _make_plain(model: onnx_ir.Model) -> None:
    """Without the exporter's sequences, which few runtimes know, and its stack traces, which hold local paths."""
    # The quick parts of onnxscript's optimiser. The whole takes minutes on NUN.
    common.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)  # for CastLike
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    common.DeduplicateInitializersPass()(model)
    common.CommonSubexpressionEliminationPass()(model)
    for node in model.graph:
        node.metadata_props.clear()
        if node.domain not in ('', 'ai.onnx'):
            raise MmcosError(
                f'The graph needs {node.domain}.{node.op_type}, which is not a standard operator.'
            )
