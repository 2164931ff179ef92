"""ONNX export, checked against torch."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from torch import Tensor, nn

from mmcos.apis.predictor import input_steps
from mmcos.apis.stored_model import load_model, stored_config
from mmcos.engine.checkpoints import read_checkpoint
from mmcos.errors import MmcosError
from mmcos.extras import require
from mmcos.files import atomic_path
from mmcos.imaging.synthetic import camouflage_pair
from mmcos.nn.layers import resize
from mmcos.settings import typed_parts

TOLERANCE = 1e-3
_EXTERNAL = ('DACLIPPrompt', 'PyIQAQuality')


class _Graph(nn.Module):
    """uint8 RGB (B,H,W,3) to probabilities (B,H,W) and, for NUN, the restored RGB (B,H,W,3) in [0,1]."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.restores = bool(getattr(model, 'restores', False))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        source = self.model.data_preprocessor
        pixels = image.float().permute(0, 3, 1, 2)
        pixels = pixels if source.channel_conversion else pixels.flip(1)
        inputs = (pixels - getattr(source, 'mean', 0.0)) / getattr(source, 'std', 1.0)
        if self.restores:
            unfolded = self.model.unfold(inputs)
            return unfolded.logits[-1][:, 0].sigmoid(), unfolded.restored.clamp(0, 1).permute(0, 2, 3, 1)
        logits = resize(self.model(inputs, mode='tensor'), inputs.shape[-2:], self.model.align_corners)
        return (logits[:, 0].sigmoid() if logits.shape[1] == 1 else logits.softmax(1)[:, 1],)


def export(checkpoint: str | Path, path: str | Path) -> tuple[tuple[int, int], float]:
    """Write the file only if onnxruntime agrees with torch. Returns the input size and the largest difference."""
    path = Path(path)
    if path.suffix.lower() != '.onnx':
        raise MmcosError(f'{path} must end in .onnx.')
    onnx, runtime, _ = (require(module, 'onnx') for module in ('onnx', 'onnxruntime', 'onnxscript'))
    _refuse_unexportable(checkpoint)
    graph = _Graph(load_model(checkpoint)).eval().requires_grad_(False)
    blank = np.zeros((512, 512, 3), np.uint8)
    height, width = Compose(input_steps(graph.model.cfg))(dict(img=blank, img_shape=(512, 512)))[
        'inputs'
    ].shape[-2:]
    rng = np.random.default_rng(0)
    images = np.stack([camouflage_pair(max(height, width), rng)[0][:height, :width] for _ in range(3)])
    images[2] //= 4
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    with atomic_path(path) as partial, warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter('ignore')
        torch.onnx.export(
            graph,
            (torch.from_numpy(images[:2]),),
            partial,
            input_names=['image'],
            output_names=['probability', 'restored'][: 1 + graph.restores],
            dynamic_shapes=({0: torch.export.Dim('batch')},),
            dynamo=True,
            external_data=False,
            optimize=False,  # takes minutes on NUN; onnxruntime optimises when it loads
            verbose=False,
        )
        _tidy(onnx, partial)
        session = runtime.InferenceSession(partial, providers=['CPUExecutionProvider'])
        # Neither batch size is the one that was traced.
        difference = max(_difference(graph, session, batch) for batch in (images[:1], images))
        if not difference <= TOLERANCE:
            raise MmcosError(
                f'onnxruntime differs from torch by {difference:.2g}, over {TOLERANCE}; {path} was not written.'
            )
    return (height, width), difference


def _refuse_unexportable(checkpoint: str | Path) -> None:
    model = stored_config(read_checkpoint(checkpoint), checkpoint).model
    for part in typed_parts(model):
        if part['type'] in _EXTERNAL:
            raise MmcosError(
                f'{checkpoint} uses {part["type"]}, an external prior whose weights are not in the checkpoint and '
                'whose code does not export. Train with the learned prompt and quality head to export.'
            )
    if (model.get('test_cfg') or {}).get('mode') == 'slide':
        raise MmcosError(f"{checkpoint} predicts by sliding windows; only test_cfg.mode='whole' exports.")


def _tidy(onnx: Any, path: Path) -> None:
    """Drop the exporter's stack traces, which hold local paths, and insist on standard operators."""
    model = onnx.load(path)
    values = onnx.shape_inference.infer_shapes(model).graph.value_info
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    for node in model.graph.node:
        del node.metadata_props[:]
        if node.op_type == 'CastLike' and types.get(node.input[1]):
            # onnxruntime warns about each of these whenever it loads the file.
            node.op_type = 'Cast'
            node.attribute.append(onnx.helper.make_attribute('to', types[node.input.pop()]))
        if node.domain not in ('', 'ai.onnx'):
            raise MmcosError(
                f'The graph needs {node.domain}.{node.op_type}, which is not a standard operator.'
            )
    onnx.save(model, path)


def _difference(graph: nn.Module, session: Any, images: np.ndarray) -> float:
    pairs = zip(graph(torch.from_numpy(images)), session.run(None, {'image': images}))
    return max(
        float(np.nan_to_num(np.abs(ours.numpy() - theirs), nan=np.inf).max()) for ours, theirs in pairs
    )
