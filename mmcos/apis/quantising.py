"""Turning the large linear layers of an ONNX file into 8-bit ones."""

import logging
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node
from onnxruntime.quantization import quantize_dynamic

from mmcos.errors import MmcosError

_NARROWEST = 128  # a narrower layer gains less than its conversion costs


def quantise(path: Path) -> None:
    """Change the file in place. Convolutions stay in fp32, where onnxruntime runs them faster."""
    options = onnxruntime.SessionOptions()
    # This level keeps to standard operators, and leaves each layer's weights as one constant.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(path.read_bytes(), options, ['CPUExecutionProvider'])
    model = onnx.load(path)
    del model.graph.value_info[:]  # with older torch and onnxruntime, stale shapes stop the quantiser
    if not (layers := _scale_each_token(model.graph)):
        raise MmcosError(
            '--int8 speeds up the linear layers of transformers, and this model has none; export without it.'
        )
    logging.disable(logging.WARNING)  # onnxruntime advises the preparation that has just been done
    try:
        quantize_dynamic(
            model,
            path,
            op_types_to_quantize=['MatMul'],
            nodes_to_quantize=layers,
            per_channel=True,
            reduce_range=True,  # without VNNI, products of full 8-bit weights overflow
            extra_options=dict(DefaultTensorType=onnx.TensorProto.FLOAT),
        )
    finally:
        logging.disable(logging.NOTSET)


def _scale_each_token(graph: onnx.GraphProto) -> list[str]:
    """Bring each token to one range before a linear layer, and back after it. Returns those layers.

    onnxruntime takes one scale for all tokens, and a ViT has a few so large that the rest would round to zero.
    """
    wide = {w.name for w in graph.initializer if len(w.dims) == 2 and min(w.dims) >= _NARROWEST}
    constants: dict[str, np.ndarray] = {
        'token_axis': np.array([-1], np.int64),
        'token_floor': np.array(1e-6, np.float32),
    }
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    nodes, layers = [], []
    for node in graph.node:
        if node.op_type != 'MatMul' or node.input[1] not in wide:
            nodes.append(node)
            continue
        (tokens, weights), (result,) = node.input, node.output
        size, peak, scale, scaled, product = (
            f'{result}_{part}' for part in ('size', 'peak', 'scale', 'in', 'out')
        )
        layers.append(product)
        nodes += [
            make_node('Abs', [tokens], [size]),
            make_node('ReduceMax', [size, 'token_axis'], [peak]),
            make_node('Add', [peak, 'token_floor'], [scale]),
            make_node('Div', [tokens, scale], [scaled]),
            make_node('MatMul', [scaled, weights], [product], product),
            make_node('Mul', [product, scale], [result]),
        ]
    graph.ClearField('node')
    graph.node.extend(nodes)
    return layers
